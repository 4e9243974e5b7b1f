//! The ratios as a picture.

const LEFT: f64 = 300.0;
/// The width of a ratio of one.
const UNIT: f64 = 240.0;
const ROW: usize = 24;

/// One bar for each request, proxy and ratio.
pub fn bars(bars: &[(&str, &str, f64)]) -> String {
    let height = 48 + ROW * bars.len();
    let bar = |(row, (request, proxy, ratio)): (usize, &(&str, &str, f64))| {
        let y = 38 + ROW * row;
        let width = ratio * UNIT;
        let colour = if *proxy == "nginx" {
            "#98a1b0"
        } else {
            "#3b5bdb"
        };
        let label =
            |x: f64, text: &str| format!(r#"<text x="{x:.0}" y="{}">{text}</text>"#, y + 13);
        let texts = [
            label(12.0, request),
            label(96.0, proxy),
            label(LEFT + width + 6.0, &format!("{ratio:.2}")),
        ]
        .concat();
        format!(
            r#"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="17" fill="{colour}"/>{texts}"#
        ) + "\n"
    };
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-weight="bold">CPU per small call, against nginx (shorter is better)</text>
{}</svg>
"##,
        String::from_iter(bars.iter().enumerate().map(bar))
    )
}
