import { rpc } from "../api.js";
import { badge, card, empty, field, form, h, notice, region, when, who } from "../dom.js";

/**
 * @typedef {import("../api.js").Caller & {text: string, from: string | null, created_at: string}} Message
 * @typedef {import("../api.js").Caller & {id: string, content: string, scope: string, updated_at: string}} Note
 * @typedef {{workspace_id: string, status: string, name: string, description: string, skills: {name: string}[],
 *   error?: string}} Peer
 */

const SHOWN = 50;
/** Each look at the peers is a request to every one of them. */
const PEERS_PAUSE_MS = 15_000;

/** @param {Message} message */
const messageItem = ({ text, from, created_at, user, context }) =>
  h(
    "article",
    {},
    h("p", { class: "prose" }, text),
    h("small", {}, `For ${who({ user, context })}`, from && `, from ${from}`, " · ", when(created_at)),
  );

/** @param {Peer} peer */
function peerItem({ workspace_id, status, name, description, skills, error }) {
  const about = error ? h("small", { class: "fault" }, error) : h("small", {}, `${name}: ${description}`);
  return h(
    "article",
    {},
    h("p", {}, h("b", {}, workspace_id), " ", badge(status)),
    about,
    skills.length > 0 && h("small", {}, `Skills: ${skills.map((skill) => skill.name).join(", ")}`),
  );
}

/** @type {(note: Note, reload: () => Promise<void>) => HTMLElement} */
function noteItem(note, reload) {
  const about = h("small", {}, badge(note.scope), ` ${who(note)} · `, when(note.updated_at));
  const name = note.content.slice(0, 40);
  /** @type {(label: string, click: () => void) => HTMLElement} */
  const button = (label, click) => h("button", { class: "quiet", "aria-label": `${label} ${name}`, click }, label);
  const read = () => {
    const buttons = h("span", {}, button("Edit", edit), button("Delete", confirm));
    node.replaceChildren(h("p", { class: "prose" }, note.content), h("div", { class: "heading" }, about, buttons));
  };
  /** @type {(control: HTMLElement, label: string, method: string, more?: () => object) => void} */
  const offer = (control, label, method, more) => {
    const back = async () => (read(), node.querySelector("button")?.focus());
    const apply = async () => void (await rpc(method, { id: note.id, ...more?.() }), await back(), await reload());
    node.replaceChildren(form([control], { [label]: apply, Cancel: back }));
    /** @type {HTMLElement} */ (node.querySelector("textarea, button")).focus();
  };
  const edit = () => {
    const text = h("textarea", { rows: "3" }, note.content);
    offer(field("Note", text), "Save", "notes.update", () => ({ content: text.value }));
  };
  const confirm = () => offer(notice("warn", `Delete “${name}” for good?`), "Delete", "notes.delete");
  const node = h("article");
  read();
  return node;
}

/** @returns {import("../api.js").View} */
export function workspace() {
  const [messages, peers, notes] = [region({ role: "log", class: "feed" }), region(), region()];
  /** @type {(part: typeof notes) => (error: Error) => void} */
  const complain = (part) => (error) => part.show(error.message, () => notice("bad", error.message));
  const search = h("input", {
    type: "search",
    placeholder: "Search notes",
    "aria-label": "Search notes",
    input: () => loadNotes().catch(complain(notes)),
  });
  let peersDue = 0;

  async function loadNotes() {
    const query = search.value;
    /** @type {Note[]} */
    const found = await rpc("notes.search", { query, limit: SHOWN });
    // A note that is being edited stays as it is.
    if (query !== search.value || notes.node.querySelector("form")) return;
    notes.show([found, query], () => [
      ...found.map((note) => noteItem(note, loadNotes)),
      !found.length && empty(query ? "No note matches." : "No notes yet. Agents save them with commit_memory."),
      found.length === SHOWN && empty("Search to find more."),
    ]);
  }

  async function loadPeers() {
    peersDue = performance.now() + PEERS_PAUSE_MS;
    /** @type {Peer[]} */
    const all = await rpc("peers.list");
    peers.show(all, () =>
      all.length ? all.map(peerItem) : empty("No peers. Add a table [peers.NAME] to the settings."),
    );
  }

  async function refresh() {
    if (performance.now() >= peersDue) loadPeers().catch(complain(peers));
    /** @type {Message[]} */
    const all = await rpc("messages.list", { limit: SHOWN });
    messages.show(all, () =>
      all.length ? all.map(messageItem) : empty("No messages yet. Agents leave them with send_message_to_user."),
    );
    await loadNotes();
  }

  const pair = h("div", { class: "pair" }, card("Messages", messages.node), card("Peers", peers.node));
  return {
    title: "Workspace",
    node: h("div", {}, h("h1", {}, "Workspace"), pair, card("Notes", search, notes.node)),
    refresh,
  };
}
