//! Recall over 100,000 notes that the caller may all see. `RPCGATE_TEST_POSTGRES` names a server to use for them.

use std::path::Path;

use serde_json::json;

use crate::common::{Client, Result, Server, millis};

const AUTHORS: u64 = 100;
const NOTES_EACH: usize = 1000;
const WORDS_EACH: usize = 30;
const VOCABULARY: f64 = 20_000.0;

pub fn run(folder: &Path) -> Result<()> {
    let server = std::env::var("RPCGATE_TEST_POSTGRES").ok();
    let settings = server
        .as_ref()
        .map(|url| format!("store = '{url}'"))
        .unwrap_or_default();
    let gateway = Server::rpcgate("rpcgate", folder, &[], &settings)?;
    for author in 0..AUTHORS {
        let mut client = member(&gateway, author)?;
        let mut random = fastrand::Rng::with_seed(author);
        for _ in 0..NOTES_EACH {
            // As in prose, a word's share falls with its rank: `word1` is in most notes.
            let words = Vec::from_iter(
                (0..WORDS_EACH).map(|_| format!("word{}", VOCABULARY.powf(random.f64()) as u32)),
            );
            client.call(
                "/mcp/workspace",
                "commit_memory",
                &json!({"content": words.join(" "), "scope": "TEAM"}),
            )?;
        }
    }
    let mut client = member(&gateway, 0)?;
    let database = if server.is_some() {
        "PostgreSQL"
    } else {
        "SQLite"
    };
    for (kind, query) in [
        ("no query", ""),
        ("two rare words", "word5000 word9000"),
        ("the three commonest words", "word1 word2 word3"),
        (
            "eight words of all kinds",
            "word1 word4 word12 word40 word150 word600 word2500 word9000",
        ),
    ] {
        let millis = millis(21, || {
            match client.call("/mcp/workspace", "recall_memory", &json!({"query": query}))? {
                notes if notes["result"].get(19).is_some() => Ok(()),
                notes => Err(notes.to_string().into()),
            }
        })?;
        println!("| Recall among 100,000 notes in {database}, with {kind} | {millis:.1} ms |");
    }
    Ok(())
}

fn member(gateway: &Server, number: u64) -> Result<Client> {
    let mut client = gateway.client()?;
    client.headers = format!("X-Hero-Context: 7\r\nX-Hero-User: user{number}\r\n");
    Ok(client)
}
