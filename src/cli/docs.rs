//! `rpcgate docs`: a service's reference as Markdown or HTML. All of the document's text stays text.

use std::process::ExitCode;

use serde_json::Value;

use super::running::GatewayFlags;
use super::{Exit, process};

const STYLE: &str = "body{font:16px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}\
    :root{color-scheme:light dark}table{border-collapse:collapse}th,td{border:1px solid #8886;padding:.25rem .75rem;text-align:left}\
    p,td{white-space:pre-wrap}h3{font-family:ui-monospace,monospace}";
/// How deep a type is spelt out.
const MAX_TYPE_DEPTH: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The service or toolset
    service: String,
    /// The kind of page
    #[arg(long, default_value = "markdown")]
    format: Format,
    #[command(flatten)]
    gateway: GatewayFlags,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    #[value(alias = "md")]
    Markdown,
    Html,
}

enum Block {
    Heading(usize, String),
    Paragraph(String),
    /// The first row is its heading.
    Table(Vec<[String; 4]>),
}

pub async fn run(args: Args) -> Exit {
    let document = args.gateway.document(&args.service).await?;
    let blocks = blocks(&document)
        .into_iter()
        .filter(|block| !matches!(block, Block::Paragraph(text) if text.is_empty()));
    process::print(match args.format {
        Format::Markdown => Vec::from_iter(blocks.map(markdown)).join("\n\n"),
        Format::Html => {
            let title = html_text(&prose(&document["info"]["title"]));
            let body = Vec::from_iter(blocks.map(html)).join("\n");
            format!(
                "<!doctype html>\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n<title>{title}</title>\n<style>{STYLE}</style>\n{body}"
            )
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn prose(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_default()
        .trim()
        .replace(|c: char| c.is_control() && c != '\n', " ")
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn blocks(document: &Value) -> Vec<Block> {
    let info = &document["info"];
    let mut blocks = vec![Block::Heading(
        1,
        format!("{} {}", prose(&info["title"]), prose(&info["version"])),
    )];
    blocks.extend([
        Block::Paragraph(prose(&info["description"])),
        Block::Heading(2, "Methods".into()),
    ]);
    for method in items(&document["methods"]) {
        blocks.push(Block::Heading(3, prose(&method["name"])));
        let marks = [
            ("deprecated", "Deprecated."),
            ("x-read-only", "It only reads."),
        ]
        .into_iter()
        .filter(|(key, _)| method[key] == true);
        let texts = [prose(&method["summary"]), prose(&method["description"])]
            .into_iter()
            .chain(marks.map(|(_, mark)| mark.into()));
        blocks.extend(texts.map(Block::Paragraph));
        let row = |param: &Value| {
            row(
                prose(&param["name"]),
                &param["schema"],
                param["required"] == true,
                &param["description"],
            )
        };
        blocks.extend(table("Param", items(&method["params"]).iter().map(row)));
        if let Some(result) = method.get("result") {
            blocks.push(Block::Paragraph(format!(
                "Returns {}. {}",
                type_of(&result["schema"], 0),
                prose(&result["description"])
            )));
            blocks.extend(fields(&result["schema"]));
        }
        let errors = items(&method["errors"])
            .iter()
            .map(|error| format!("Error {}: {}", error["code"], prose(&error["message"])));
        blocks.extend(errors.map(Block::Paragraph));
    }
    let schemas = document["components"]["schemas"]
        .as_object()
        .filter(|schemas| !schemas.is_empty());
    blocks.extend(schemas.map(|_| Block::Heading(2, "Types".into())));
    for (name, schema) in schemas.into_iter().flatten() {
        blocks.extend([
            Block::Heading(3, name.clone()),
            Block::Paragraph(prose(&schema["description"])),
        ]);
        blocks.push(fields(schema).unwrap_or_else(|| Block::Paragraph(type_of(schema, 0))));
    }
    blocks
}

fn row(name: String, schema: &Value, is_required: bool, description: &Value) -> [String; 4] {
    [
        name,
        type_of(schema, 0),
        if is_required { "yes" } else { "no" }.into(),
        prose(description),
    ]
}

fn table(what: &str, rows: impl Iterator<Item = [String; 4]>) -> Option<Block> {
    let rows = Vec::from_iter(
        [[what, "Type", "Required", "Description"].map(str::to_owned)]
            .into_iter()
            .chain(rows),
    );
    (rows.len() > 1).then_some(Block::Table(rows))
}

fn fields(schema: &Value) -> Option<Block> {
    let field = |(name, field): (&String, &Value)| {
        row(
            name.clone(),
            field,
            items(&schema["required"]).iter().any(|other| other == name),
            &field["description"],
        )
    };
    table("Field", schema["properties"].as_object()?.iter().map(field))
}

fn type_of(schema: &Value, depth: usize) -> String {
    let join = |list: &Value, separator: &str, each: &dyn Fn(&Value) -> String| {
        list.as_array()
            .map(|list| Vec::from_iter(list.iter().map(each)).join(separator))
    };
    let inner = |schema: &Value| {
        if depth < MAX_TYPE_DEPTH {
            type_of(schema, depth + 1)
        } else {
            "…".into()
        }
    };
    let members = || {
        let members = schema["properties"]
            .as_object()
            .filter(|_| depth < MAX_TYPE_DEPTH)?
            .iter();
        Some(format!(
            "{{{}}}",
            Vec::from_iter(members.map(|(name, member)| format!("{name}: {}", inner(member))))
                .join(", ")
        ))
    };
    (schema["$ref"]
        .as_str()
        .and_then(|target| target.rsplit('/').next())
        .map(str::to_owned))
    .or_else(|| schema.get("const").map(Value::to_string))
    .or_else(|| join(&schema["enum"], " or ", &Value::to_string))
    .or_else(|| {
        schema
            .get("items")
            .filter(|items| items.is_object())
            .map(|items| format!("list of {}", inner(items)))
    })
    .or_else(members)
    .or_else(|| join(&schema["anyOf"], " or ", &inner))
    .or_else(|| join(&schema["oneOf"], " or ", &inner))
    .or_else(|| join(&schema["allOf"], " and ", &inner))
    .or_else(|| join(&schema["type"], " or ", &prose))
    .unwrap_or_else(|| schema["type"].as_str().unwrap_or("any").into())
}

fn markdown(block: Block) -> String {
    match block {
        Block::Heading(level, text) => format!("{} {}", "#".repeat(level), markdown_text(&text)),
        Block::Paragraph(text) => {
            Vec::from_iter(text.split("\n\n").map(markdown_text)).join("\n\n")
        }
        Block::Table(rows) => {
            let mut lines = Vec::from_iter(rows.iter().map(|row| {
                format!(
                    "| {} |",
                    row.each_ref().map(|cell| markdown_text(cell)).join(" | ")
                )
            }));
            lines.insert(1, "|---|---|---|---|".into());
            lines.join("\n")
        }
    }
}

/// One line. An underscore inside a word is no markup, so names stay easy to read.
fn markdown_text(text: &str) -> String {
    let chars = Vec::from_iter(
        Vec::from_iter(
            text.split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|word| !word.is_empty()),
        )
        .join(" ")
        .chars(),
    );
    let is_in_word = |at: usize| {
        at > 0
            && chars[at - 1].is_alphanumeric()
            && chars.get(at + 1).is_some_and(|next| next.is_alphanumeric())
    };
    let is_markup = |at: usize| match chars[at] {
        '_' => !is_in_word(at),
        '-' | '+' | '=' => at == 0,
        c => "\\`*[]<>|#&~".contains(c),
    };
    (0..chars.len())
        .flat_map(|at| is_markup(at).then_some('\\').into_iter().chain([chars[at]]))
        .collect()
}

fn html(block: Block) -> String {
    match block {
        Block::Heading(level, text) => format!("<h{level}>{}</h{level}>", html_text(&text)),
        Block::Paragraph(text) => format!("<p>{}</p>", html_text(&text)),
        Block::Table(rows) => {
            let line = |(at, row): (usize, &[String; 4])| {
                let tag = if at == 0 { "th" } else { "td" };
                format!(
                    "<tr>{}</tr>\n",
                    String::from_iter(
                        row.iter()
                            .map(|cell| format!("<{tag}>{}</{tag}>", html_text(cell)))
                    )
                )
            };
            format!(
                "<table>\n{}</table>",
                String::from_iter(rows.iter().enumerate().map(line))
            )
        }
    }
}

fn html_text(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(|c: char| c.is_control() && c != '\n', " ")
}
