//! Replies whose cost is in their size.

use serde_json::json;
use serde_json::value::RawValue;

use crate::Bench;
use crate::common::backend::{SUCCESS_MARK, orders};
use crate::common::{Result, Server, document, median, millis, table, tool_call};

const ROUNDS: usize = 7;

/// A server, and the method, path and body of a request to it.
type Turn<'a> = (&'a Server, [&'a str; 3]);

/// Each server's microseconds of CPU for a request whose reply must have `mark`.
fn take_turns(turns: [Turn<'_>; 2], calls: usize, mark: &str) -> Result<[f64; 2]> {
    let mut measured = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for ((server, [method, path, body]), micros) in turns.iter().zip(&mut measured) {
            let mut client = server.client()?;
            let before = server.cpu_time()?;
            for _ in 0..calls {
                memchr::memmem::find(client.request(method, path, body)?, mark.as_bytes())
                    .ok_or("a call has failed")?;
            }
            micros
                .push(server.cpu_time()?.saturating_sub(before).as_secs_f64() * 1e6 / calls as f64);
        }
    }
    Ok(measured.map(median))
}

pub fn results(bench: Bench<'_>, nginx: &Server) -> Result<()> {
    table(&[
        "Result",
        "rpcgate's CPU",
        "nginx's",
        "Scanning and escaping",
        "Against their sum",
        "Memory, against the result",
    ]);
    for megabytes in [1, 10, 50] {
        let gateway = bench.gateway("rpcgate", "result_budget = 'off'")?;
        let ask = |bytes: usize| tool_call("order_list", &json!({"customer": bytes.to_string()}));
        gateway.client()?.request("POST", "/mcp/shop", &ask(100))?;
        let at_rest = gateway.peak_megabytes()?;
        let ours = ask(megabytes * 1_000_000);
        // The reply has the result twice, so nginx is given as many bytes to forward.
        let theirs = ask(gateway.client()?.request("POST", "/mcp/shop", &ours)?.len());
        let turns = [
            (&gateway, ["POST", "/mcp/shop", &ours]),
            (nginx, ["POST", "/large", &theirs]),
        ];
        let [ours, theirs] =
            take_turns(turns, 1 + 50 / megabytes, SUCCESS_MARK)?.map(|micros| micros / 1e3);

        let result = orders(megabytes * 1_000_000);
        let mut escaped = Vec::new();
        let floor = millis(ROUNDS, || {
            escaped.clear();
            Ok(serde_json::to_writer(
                &mut escaped,
                serde_json::from_slice::<&RawValue>(result.as_bytes())?.get(),
            )?)
        })?;
        let memory = (gateway.peak_megabytes()? - at_rest) / megabytes as f64;
        println!(
            "| {megabytes} MB | {ours:.1} ms | {theirs:.1} ms | {floor:.1} ms | {:.2} | {memory:.1} |",
            ours / (theirs + floor)
        );
    }
    Ok(())
}

pub fn list(bench: Bench<'_>, nginx: &Server) -> Result<()> {
    std::fs::write(bench.folder.join("wide.json"), document(240).to_string())?;
    let gateway = bench.gateway(
        "rpcgate",
        "[services.wide]\nbackend = 'unix:backend.sock'\nspec = 'wide.json'",
    )?;
    let request = [
        "POST",
        "/mcp/wide",
        r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#,
    ];
    let list = gateway
        .client()?
        .request(request[0], request[1], request[2])?
        .to_vec();
    std::fs::write(bench.folder.join("list.json"), &list)?;
    let [ours, theirs] = take_turns(
        [(&gateway, request), (nginx, ["GET", "/list.json", ""])],
        500,
        "update239",
    )?;
    table(&[
        "List of 240 tools",
        "rpcgate's CPU",
        "nginx's, from a file",
        "Against nginx",
    ]);
    println!(
        "| {} kB | {ours:.0} µs | {theirs:.0} µs | {:.2} |",
        list.len() / 1000,
        ours / theirs
    );
    Ok(())
}
