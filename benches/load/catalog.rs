//! 100 services with 100 tools each: starting, searching, and the time from saving a document until a client is told.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::common::{Result, Server, document, many_services, median, millis};

const CHANGES: usize = 21;

type Save = fn(&Path, &str) -> std::io::Result<()>;

pub fn run(folder: &Path) -> Result<()> {
    let settings = many_services(folder)?;
    let started = Instant::now();
    let gateway = Server::rpcgate("rpcgate", folder, &[], &settings)?;
    let ready = started.elapsed().as_millis();
    let memory = gateway.peak_megabytes()?;
    println!("| 100 services of 100 tools, until ready | {ready} ms, {memory:.0} MB |");

    // Every tool has most of these words, which is the worst case.
    let mut client = gateway.client()?;
    let query = json!({"query": "update the record of kind 42 with a note"});
    let mut search = || match client.call("/mcp", "search_tools", &query)? {
        hits if hits["result"][0]["tool"] == "records_update42" => Ok(()),
        hits => Err(hits.to_string().into()),
    };
    let first = millis(1, &mut search)?;
    let later = millis(101, &mut search)?;
    println!(
        "| The first search of them, which builds the index | {first:.0} ms, {:.0} MB |",
        gateway.peak_megabytes()?
    );
    println!("| A later search | {later:.1} ms |");
    drop(gateway);
    after_reloads(folder, &settings)?;

    let in_place: Save = |folder, text| fs::write(folder.join("s0.json"), text);
    let by_rename: Save = |folder, text| {
        fs::write(folder.join("new"), text)
            .and_then(|()| fs::rename(folder.join("new"), folder.join("s0.json")))
    };
    let by_link: Save = |folder, text| {
        let version = tempfile::tempdir_in(folder)?.keep();
        fs::write(version.join("s0.json"), text)?;
        symlink(version, folder.join("new"))?;
        fs::rename(folder.join("new"), folder.join("data"))
    };
    for (way, save, mode) in [
        ("in place", in_place, "auto"),
        ("by a rename", by_rename, "auto"),
        ("by swapping a link", by_link, "auto"),
        ("with `watch = \"poll\"`", in_place, "poll"),
    ] {
        fs::remove_file(folder.join("s0.json"))?;
        symlink("data/s0.json", folder.join("s0.json"))?;
        by_link(folder, &document(100).to_string())?;
        let gateway = Server::rpcgate(
            "rpcgate",
            folder,
            &[],
            &format!("watch = '{mode}'\n{settings}"),
        )?;
        let millis = changes(&gateway, folder, save)?;
        let slowest = millis.iter().copied().fold(0.0, f64::max);
        println!(
            "| One of them saved {way}, until a client is told | {:.0} ms, at worst {slowest:.0} ms |",
            median(millis)
        );
    }
    Ok(())
}

fn after_reloads(folder: &Path, settings: &str) -> Result<()> {
    let gateway = Server::rpcgate("rpcgate", folder, &[], settings)?;
    let at_start = gateway.reset_peak()?;
    let mut client = gateway.client()?;
    client.request("GET", "/mcp/s99", "")?;
    for change in [101, 100].repeat(5) {
        let text = document(change).to_string();
        (0..100).try_for_each(|number| fs::write(folder.join(format!("s{number}.json")), &text))?;
        client.wait_for("list_changed")?;
    }
    let later = gateway.reset_peak()?;
    println!(
        "| Their memory at rest, and after all have been changed ten times | {at_start:.0} MB, and {later:.0} MB |"
    );
    Ok(())
}

fn changes(gateway: &Server, folder: &Path, save: Save) -> Result<Vec<f64>> {
    let mut client = gateway.client()?;
    client.request("GET", "/mcp/s0", "")?;
    let change = |change| {
        let text = document(100 + change).to_string();
        // Uneven pauses, so that the changes fall anywhere between two polls.
        std::thread::sleep(Duration::from_millis(100 + 5 * change as u64));
        millis(1, || {
            save(folder, &text)?;
            client.wait_for("list_changed")
        })
    };
    (1..=CHANGES).map(change).collect()
}
