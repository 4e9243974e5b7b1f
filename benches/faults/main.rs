//! Numbered writes through the gateway while its backends are killed, stalled and answer garbage.
//!
//! Each backend notes every write that reaches it in a ledger. At the end, what each caller was told is
//! held against that. Any breach fails the run.

mod backend;
#[path = "../common/mod.rs"]
mod common;
mod rig;

use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use common::Result;
use rig::Backend;

const WRITES: usize = 100_000;
const WRITES_BETWEEN_FAULTS: usize = 1000;
const CALLERS: usize = 32;
/// Each is named after its wire.
const SERVICES: [&str; 3] = ["http", "unix", "ipc"];
const CALL_TIMEOUT: Duration = Duration::from_millis(200);
/// A call with no answer after this long fails the run.
const PATIENCE: Duration = Duration::from_secs(20);
/// Keeping 50 bytes for each write would pass this.
const MAX_GROWTH_MEGABYTES: f64 = 4.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Told {
    Done,
    BackendError,
    RanButReplyLost,
    OutcomeUnknown,
    NotSent,
}

fn main() -> Result<()> {
    if let [_, role, address, ledger] = Vec::from_iter(std::env::args()).as_slice()
        && role == "backend"
    {
        return backend::serve(address, ledger);
    }
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path();
    std::fs::write(folder.join("ledger"), "")?;
    let mut backends = Backend::start_all(folder)?;
    let gateway = rig::gateway(folder, &backends)?;

    let next = &AtomicUsize::new(0);
    let started = Instant::now();
    let mut dice = fastrand::Rng::with_seed(1);
    let mut kills = 0;
    let mut stalls = 0;
    let mut warm_memory = None;
    let answers = std::thread::scope(|scope| -> Result<Vec<_>> {
        let callers = Vec::from_iter(
            (0..CALLERS).map(|caller| scope.spawn(move || call(gateway.address, caller, next))),
        );
        while !callers.iter().all(|caller| caller.is_finished()) {
            let done = next.load(Ordering::Relaxed);
            if done >= WRITES / 5 && warm_memory.is_none() {
                warm_memory = Some(gateway.resident_megabytes()?);
            }
            let victim = dice.usize(..backends.len());
            if done >= WRITES || done / WRITES_BETWEEN_FAULTS <= kills + stalls {
                std::thread::sleep(Duration::from_millis(2));
            } else if (kills + stalls) % 4 == 3 {
                stalls += backends[victim].stall().map(|()| 1)?;
            } else {
                kills += backends[victim].kill_and_restart(folder).map(|()| 1)?;
            }
        }
        callers
            .into_iter()
            .map(|caller| caller.join().map_err(|_| "a caller panicked")?)
            .collect()
    })?;
    let warm_memory = warm_memory.ok_or("the run ended early")?;
    let memory = gateway.resident_megabytes()?;
    // A write that is still in a backend's socket must have had its chance to run.
    std::thread::sleep(CALL_TIMEOUT * 5);
    let counts = judge(&answers, &std::fs::read_to_string(folder.join("ledger"))?)?;

    println!(
        "{WRITES} writes in {:.0} s, with {kills} kills and {stalls} stalls\n",
        started.elapsed().as_secs_f64()
    );
    println!("| The caller was told | Writes | Ran once | Ran twice |\n|---|---|---|---|");
    for (told, [all, ran]) in counts.iter() {
        println!("| {told:?} | {all} | {ran} | 0 |");
    }
    println!(
        "\nMemory: {warm_memory:.1} MB after a fifth of the writes, {memory:.1} MB at the end"
    );
    let count = |told| counts.get(&told).map_or(0, |[all, _]| *all);
    if count(Told::Done) < WRITES / 2
        || count(Told::OutcomeUnknown) == 0
        || count(Told::RanButReplyLost) == 0
    {
        return Err(
            "the run proves little: too few writes worked, or the faults did not bite".into(),
        );
    }
    if memory - warm_memory > MAX_GROWTH_MEGABYTES {
        return Err("memory grew".into());
    }
    Ok(())
}

/// What a backend must see, and send back, for the write `number` of `caller`.
fn expected(number: usize, caller: usize) -> Value {
    json!({"number": number, "user": format!("user-{caller}"), "claims": [format!("claim-{caller}")]})
}

/// Makes writes on one connection until none is left.
fn call(gateway: SocketAddr, caller: usize, next: &AtomicUsize) -> Result<Vec<(usize, Told)>> {
    let mut stream = BufReader::new(TcpStream::connect(gateway)?);
    stream.get_ref().set_read_timeout(Some(PATIENCE))?;
    let mut answers = Vec::new();
    while let number @ ..WRITES = next.fetch_add(1, Ordering::Relaxed) {
        let params = json!({"name": "write", "arguments": {"number": number}});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
            .to_string();
        let service = SERVICES[number % SERVICES.len()];
        let head =
            format!("POST /mcp/{service} HTTP/1.1\r\nHost: localhost\r\nX-Api-Key: key-{caller}");
        stream.get_mut().write_all(
            format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )?;
        let (_, reply) = backend::read_http(&mut stream)
            .map_err(|error| format!("write {number} got no answer: {error}"))?;

        let result = &serde_json::from_str::<Value>(&reply)?["result"];
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        let is_own = |quoted: &str| {
            quoted.split(|c: char| !c.is_ascii_digit()).next() == Some(&caller.to_string())
        };
        let told = match result["isError"].as_bool() {
            Some(false) if serde_json::from_str::<Value>(text)? == expected(number, caller) => {
                Some(Told::Done)
            }
            Some(true) if text.split("user-").skip(1).all(is_own) => [
                ("the service returned error", Told::BackendError),
                ("The call ran", Told::RanButReplyLost),
                ("The outcome is unknown", Told::OutcomeUnknown),
                ("The call was not sent", Told::NotSent),
            ]
            .into_iter()
            .find_map(|(words, told)| text.contains(words).then_some(told)),
            _ => None,
        };
        answers.push((
            number,
            told.ok_or_else(|| format!("write {number} of user-{caller} got {reply}"))?,
        ));
    }
    Ok(answers)
}

/// For each kind of answer: how many writes got it, and how many of those ran.
fn judge(answers: &[Vec<(usize, Told)>], ledger: &str) -> Result<BTreeMap<Told, [usize; 2]>> {
    let mut ran: HashMap<u64, Value> = HashMap::new();
    for line in ledger.lines() {
        let write: Value = serde_json::from_str(line)?;
        if ran
            .insert(
                write["number"].as_u64().ok_or("a write has no number")?,
                write,
            )
            .is_some()
        {
            return Err(format!("ran twice: {line}").into());
        }
    }
    let mut counts: BTreeMap<Told, [usize; 2]> = BTreeMap::new();
    for (caller, answers) in answers.iter().enumerate() {
        for &(number, told) in answers {
            let write = ran.get(&(number as u64));
            let is_true = match write {
                Some(write) => told != Told::NotSent && *write == expected(number, caller),
                None => matches!(told, Told::NotSent | Told::OutcomeUnknown),
            };
            if !is_true {
                return Err(format!(
                    "write {number} of user-{caller} was told {told:?}, but ran as {write:?}"
                )
                .into());
            }
            let [all, ran] = counts.entry(told).or_default();
            *all += 1;
            *ran += usize::from(write.is_some());
        }
    }
    match counts.values().map(|[all, _]| all).sum() {
        WRITES => Ok(counts),
        answered => Err(format!("only {answered} writes were answered").into()),
    }
}
