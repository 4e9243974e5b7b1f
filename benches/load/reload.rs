//! The time from saving one of a hundred documents until a client is told of the new tools.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::{Result, document};

const SERVICES: usize = 100;
const METHODS: usize = 100;
const CHANGES: usize = 21;

type Save = fn(&Path, &str) -> std::io::Result<()>;

pub fn run() -> Result<()> {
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
    println!("\n| Saved | `watch` | Median | Slowest |\n|---|---|---|---|");
    for (way, save, mode) in [
        ("In place", in_place, "auto"),
        ("By a rename", by_rename, "auto"),
        ("By swapping a link", by_link, "auto"),
        ("In place", in_place, "poll"),
    ] {
        let folder = tempfile::tempdir()?;
        let mut settings = format!(
            "listen = 'unix:gateway.sock'\nstate_dir = 'state'\nwatch = '{mode}'\ndefaults.probe = false\n"
        );
        for number in 0..SERVICES {
            fs::write(folder.path().join(format!("s{number}.json")), document(METHODS).to_string())?;
            settings += &format!(
                "services.s{number} = {{ backend = 'unix:unused.sock', spec = 's{number}.json' }}\n"
            );
        }
        fs::write(folder.path().join("rpcgate.toml"), settings)?;
        fs::remove_file(folder.path().join("s0.json"))?;
        symlink("data/s0.json", folder.path().join("s0.json"))?;
        by_link(folder.path(), &document(METHODS).to_string())?;

        let mut command = Command::new(env!("CARGO_BIN_EXE_rpcgate"));
        let mut gateway =
            command.arg("serve").current_dir(&folder).env_clear().stderr(Stdio::piped()).spawn()?;
        let mut log = BufReader::new(gateway.stderr.take().ok_or("no stderr")?).lines();
        log.find(|line| line.as_ref().is_ok_and(|line| line.contains("listening on")));
        let measured = measure(folder.path(), save);
        gateway.kill().and_then(|()| gateway.wait())?;
        let millis = measured?;
        println!("| {way} | `{mode}` | {:.0} ms | {:.0} ms |", millis[CHANGES / 2], millis[CHANGES - 1]);
    }
    Ok(())
}

/// The milliseconds that each change took, in order of size.
fn measure(folder: &Path, save: Save) -> Result<Vec<f64>> {
    let mut stream = UnixStream::connect(folder.join("gateway.sock"))?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    write!(stream, "GET /mcp/s0 HTTP/1.1\r\nMCP-Protocol-Version: 2025-11-25\r\n\r\n")?;
    let mut lines = BufReader::new(stream).lines().map_while(std::result::Result::ok);
    lines.find(String::is_empty).ok_or("no stream")?;
    let mut millis = Vec::new();
    for change in 1..=CHANGES {
        let text = document(METHODS + change).to_string();
        // Uneven pauses, so that the changes fall anywhere between two polls.
        std::thread::sleep(Duration::from_millis(100 + 5 * change as u64));
        let started = Instant::now();
        save(folder, &text)?;
        lines.find(|line| line.contains("list_changed")).ok_or("no notification")?;
        millis.push(started.elapsed().as_secs_f64() * 1e3);
    }
    millis.sort_by(f64::total_cmp);
    Ok(millis)
}
