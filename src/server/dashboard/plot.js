// One figure over the last two minutes.

import { h } from "./dom.js";
import { samples, WINDOW_MS } from "./traffic.js";

const [WIDTH, HEIGHT] = [240, 60];

/** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return element;
}

/** @type {(title: string, key: "rate" | "errors" | "p50" | "p99", format: (value: number) => string) => HTMLElement} */
export function plot(title, key, format) {
  const [peak, last] = [Math.max(0, ...samples.map((sample) => sample[key] ?? 0)), samples.at(-1)];
  const span = Math.min(WINDOW_MS, Math.max(10_000, (last?.at ?? 0) - (samples[0]?.at ?? 0)));
  // A second without calls has no latency.
  const known = samples.flatMap(({ at, [key]: value }) => (value === null ? [] : [{ at, value }]));
  const points = known.map(({ at, value }) => [
    WIDTH * (1 - ((last?.at ?? 0) - at) / span),
    HEIGHT - 2 - ((HEIGHT - 8) * value) / (peak || 1),
  ]);
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  if (points.length) {
    const line = `${points.join("L")}H${WIDTH}`;
    picture.append(
      svg("path", { class: "area", d: `M${line}V${HEIGHT}H${points[0][0]}Z` }),
      svg("path", { class: "line", d: `M${line}` }),
    );
  }
  const now = known.at(-1)?.value ?? null;
  const caption = h("figcaption", {}, title, peak > 0 && h("small", {}, `peak ${format(peak)}`));
  return h(
    "figure",
    { class: `card plot ${key}` },
    caption,
    h("strong", {}, now === null ? "–" : format(now)),
    picture,
  );
}
