//! The costly inputs. Each checks that it gets the right answer.

use std::path::Path;
use std::time::{Duration, Instant};

use memchr::memmem;
use serde_json::{Value, json};
use sqlx::Connection;

use crate::common::{Client, Result, SHOP, Server, backend, document, tool_call};
use crate::{Noise, streams};

/// One kind of input. What `size` counts is in its name.
pub struct Input {
    pub name: &'static str,
    pub usual_size: usize,
    pub log_level: &'static str,
    /// Whether `size` counts connections, each of which takes memory however little it sends.
    pub counts_connections: bool,
    /// Writes its files, and gives its settings.
    pub settings: fn(&Path, usize) -> Result<String>,
    /// Runs before the measuring begins.
    pub prepare: fn(&Server, &Path, usize) -> Result<()>,
    pub send: fn(&Server, usize) -> Result<Noise>,
}

const PLAIN: Input = Input {
    name: "",
    usual_size: 0,
    log_level: "error",
    counts_connections: false,
    settings: strict_service,
    prepare: |_, _, _| Ok(()),
    send: |_, _| Err("nothing to send".into()),
};

const SUCCESS: &str = r#""isError":false"#;

pub const INPUTS: [Input; 20] = [
    Input {
        name: "Numbers `1e-9999` against `minimum`",
        usual_size: 20_000,
        send: |gateway, size| strict(gateway, "minimum", &list("1e-9999", size), SUCCESS),
        ..PLAIN
    },
    Input {
        name: "Numbers `1e9999` against `multipleOf` and `integer`",
        usual_size: 20_000,
        send: |gateway, size| strict(gateway, "multiple", &list("1e9999", size), SUCCESS),
        ..PLAIN
    },
    Input {
        name: "Unique integers near 1e20",
        usual_size: 3_000,
        send: |gateway, size| {
            let items = (0..size as u128).map(|at| (10_u128.pow(20) + at).to_string());
            let items = format!("[{}]", Vec::from_iter(items).join(","));
            strict(gateway, "unique", &items, SUCCESS)
        },
        ..PLAIN
    },
    Input {
        name: "Items with one bad, against an enum of 10,000",
        usual_size: 5_000,
        send: |gateway, size| {
            let items = list(r#""code-9999""#, size).replace(']', r#","kode-1"]"#);
            strict(gateway, "choice", &items, "is not one of")
        },
        ..PLAIN
    },
    Input {
        name: "Bytes of `[[[[1]]]]` for a string",
        usual_size: 1_600_000,
        send: |gateway, size| {
            strict(
                gateway,
                "text",
                &list("[[[[1]]]]", size / 10),
                "is not of type",
            )
        },
        ..PLAIN
    },
    Input {
        name: "Bytes of a valid list",
        usual_size: 1_600_000,
        send: |gateway, size| strict(gateway, "minimum", &list("1", size / 2), SUCCESS),
        ..PLAIN
    },
    Input {
        name: "Tools, in unread batches of 100 lists",
        usual_size: 1_000,
        settings: large_service,
        send: |gateway, _| {
            let message = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
            unread(gateway, "/mcp/large", &list(message, 100), 8, 0)
        },
        ..PLAIN
    },
    Input {
        name: "Unread batches of 100 results of 63 kB",
        usual_size: 4,
        settings: second_shop,
        send: |gateway, size| {
            let call = tool_call("order_list", &json!({"customer": "63000"}));
            unread(gateway, "/mcp/other", &list(&call, 100), size, 6_300_000)
        },
        ..PLAIN
    },
    Input {
        name: "Bytes of each of 8 unread results of `call_tool`",
        usual_size: 3_000_000,
        settings: second_shop,
        send: |gateway, size| {
            let call = json!({"service": "other", "tool": "order_list", "arguments": {"customer": size.to_string()}});
            unread(gateway, "/mcp", &tool_call("call_tool", &call), 8, size)
        },
        ..PLAIN
    },
    Input {
        name: "Bytes of each of 8 unread errors",
        usual_size: 3_000_000,
        settings: second_shop,
        send: |gateway, size| {
            let call = tool_call("order_list", &json!({"customer": format!("{size}!")}));
            unread(gateway, "/mcp/other", &call, 8, size)
        },
        ..PLAIN
    },
    Input {
        name: "Tools, among which one is unknown",
        usual_size: 1_000,
        settings: large_service,
        send: |gateway, _| {
            let call = tool_call("records_updte77", &json!({}));
            twice_at_once(gateway, "/mcp/large", &call, "records_update77")
        },
        ..PLAIN
    },
    Input {
        name: "Waits for a play whose clients leave",
        usual_size: 100,
        prepare: |gateway, _, _| {
            let script = json!({"code": "import time; time.sleep(500)", "timeout_ms": 0});
            gateway
                .client()?
                .call("/mcp/agent", "run_script", &script)
                .map(drop)
        },
        counts_connections: true,
        send: abandoned_waits,
        ..PLAIN
    },
    Input {
        name: "Bytes of `inputs` of each of 20 listed plays",
        usual_size: 1_000_000,
        prepare: |gateway, _, size| {
            let script = json!({"code": "result = 1", "inputs": {"text": "x".repeat(size)}});
            let mut client = gateway.client()?;
            (0..20).try_for_each(|_| client.call("/mcp/agent", "run_script", &script).map(drop))
        },
        send: |gateway, _| {
            twice_at_once(
                gateway,
                "/mcp/agent",
                &tool_call("play_list", &json!({})),
                "run_script",
            )
        },
        ..PLAIN
    },
    Input {
        name: "Expired plays, while a note is written",
        usual_size: 10_000,
        settings: |_, _| Ok("agent.lease = '2s'".into()),
        prepare: expired_plays,
        send: |gateway, _| {
            let call = tool_call(
                "commit_memory",
                &json!({"content": "a note", "scope": "TEAM"}),
            );
            timed(gateway, "/mcp/workspace", &call, SUCCESS)
        },
        ..PLAIN
    },
    Input {
        name: "Log lines for a stderr that nobody reads",
        usual_size: 2_000,
        log_level: "debug",
        send: |gateway, size| {
            let call = tool_call(&"x".repeat(200), &json!({}));
            let mut client = gateway.client()?;
            measured(call.len(), || {
                (0..size).try_for_each(|_| expect(&mut client, "/mcp/shop", &call, "Unknown tool"))
            })
        },
        ..PLAIN
    },
    Input {
        name: "Notifications in each write of a flood, around a call",
        usual_size: 1_000,
        settings: stream_service,
        send: |gateway, _| {
            timed(
                gateway,
                "/mcp/stream",
                &tool_call("flood", &json!({})),
                SUCCESS,
            )
        },
        ..PLAIN
    },
    Input {
        name: "Calls on a stream that drops, and then one more",
        usual_size: 5,
        settings: stream_service,
        send: |gateway, size| after_failures(gateway, "drop", size),
        ..PLAIN
    },
    Input {
        name: "Calls on a stream that goes silent, and then one more",
        usual_size: 5,
        settings: |folder, size| Ok(stream_service(folder, size)? + "\nbreaker.failures = 0"),
        send: |gateway, size| after_failures(gateway, "silence", size),
        ..PLAIN
    },
    Input {
        name: "Methods over as many shared types, of which 100 are called",
        usual_size: 100,
        settings: |folder, size| ring_services(folder, size, 1),
        send: |gateway, _| ring_calls(gateway, 1),
        ..PLAIN
    },
    Input {
        name: "Services with one such document of 1,000",
        usual_size: 5,
        settings: |folder, size| ring_services(folder, 1000, size),
        send: ring_calls,
        ..PLAIN
    },
];

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

/// The table of the service `name` with the document `spec`, which it writes.
fn service(folder: &Path, name: &str, backend: &str, spec: &Value) -> Result<String> {
    std::fs::write(folder.join(format!("{name}.json")), spec.to_string())?;
    Ok(format!(
        "[services.{name}]\nbackend = '{backend}'\nspec = '{name}.json'\nprobe = false"
    ))
}

fn strict_service(folder: &Path, _: usize) -> Result<String> {
    let choices = Vec::from_iter((0..10_000).map(|number| format!("code-{number}")));
    let schemas = [
        ("minimum", json!({"items": {"minimum": 0}})),
        (
            "multiple",
            json!({"items": {"type": "integer", "multipleOf": 0.5}}),
        ),
        ("unique", json!({"uniqueItems": true})),
        ("choice", json!({"items": {"enum": choices}})),
        ("text", json!({"type": "string"})),
    ];
    let method =
        |(name, schema)| json!({"name": name, "params": [{"name": "value", "schema": schema}]});
    service(
        folder,
        "strict",
        "unix:backend.sock",
        &json!({"methods": schemas.map(method)}),
    )
}

fn large_service(folder: &Path, methods: usize) -> Result<String> {
    service(folder, "large", "unix:backend.sock", &document(methods))
}

/// It has a backend of its own, since making large replies would hold up the other caller's.
fn second_shop(folder: &Path, _: usize) -> Result<String> {
    std::fs::create_dir(folder.join("other"))?;
    backend::start(&folder.join("other"))?;
    Ok(format!(
        "[services.other]\nbackend = 'unix:other/backend.sock'\nspec = '{SHOP}'"
    ))
}

fn stream_service(folder: &Path, size: usize) -> Result<String> {
    let methods = ["flood", "drop", "silence", "answer"].map(|name| json!({"name": name}));
    let table = service(
        folder,
        "stream",
        &streams::start(size)?,
        &json!({"methods": methods}),
    )?;
    Ok(table + "\nmethods.silence.timeout = '200ms'")
}

/// `services` with one document, in which each of `methods` reaches every type.
fn ring_services(folder: &Path, methods: usize, services: usize) -> Result<String> {
    let reference =
        |number: usize| json!({"$ref": format!("#/components/schemas/T{}", number % methods)});
    let method = |number| json!({"name": format!("m{number}"), "params": [{"name": "value", "schema": reference(number)}]});
    let record = |number: usize| {
        (
            format!("T{number}"),
            json!({"type": "object", "properties": {"next": reference(number + 1)}}),
        )
    };
    let spec = json!({"methods": Vec::from_iter((0..methods).map(method)), "components": {"schemas": Value::from_iter((0..methods).map(record))}});
    std::fs::write(folder.join("ring.json"), spec.to_string())?;
    let table = |number| {
        format!("[services.r{number}]\nbackend = 'unix:backend.sock'\nspec = 'ring.json'\n")
    };
    Ok((0..services).map(table).collect())
}

fn ring_calls(gateway: &Server, services: usize) -> Result<Noise> {
    let mut client = gateway.client()?;
    let mut call = |number: usize| {
        let path = format!("/mcp/r{}", number % services);
        client
            .call(
                &path,
                &format!("m{number}"),
                &json!({"value": {"next": {}}}),
            )
            .map(drop)
    };
    measured(0, || (0..100).try_for_each(&mut call))
}

fn expired_plays(gateway: &Server, folder: &Path, count: usize) -> Result<()> {
    gateway
        .client()?
        .call("/mcp/agent", "run_script", &json!({"code": "result = 1"}))?;
    let url = format!("sqlite:{}", folder.join("state/rpcgate.db").display());
    let fill = sqlx::query(
        "WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < $1)
         INSERT INTO plays SELECT hex(randomblob(16)), '', '', 'success', '', 0, 0, 0, hex(randomblob(500)) FROM counted",
    );
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut database = sqlx::SqliteConnection::connect(&url).await?;
        fill.bind(count as i64).execute(&mut database).await?;
        Ok(())
    })
}

fn measured(bytes_in_flight: usize, work: impl FnOnce() -> Result<()>) -> Result<Noise> {
    let started = Instant::now();
    work()?;
    Ok(Noise {
        time: started.elapsed(),
        bytes_in_flight,
    })
}

fn expect(client: &mut Client, path: &str, message: &str, mark: &str) -> Result<()> {
    let reply = client.request("POST", path, message)?;
    match memmem::find(reply, mark.as_bytes()) {
        Some(_) => Ok(()),
        None => Err(format!("no {mark} in {:.300}", String::from_utf8_lossy(reply)).into()),
    }
}

fn timed(gateway: &Server, path: &str, message: &str, mark: &str) -> Result<Noise> {
    measured(message.len(), || {
        expect(&mut gateway.client()?, path, message, mark)
    })
}

/// Two at once are enough to take both cores.
fn twice_at_once(gateway: &Server, path: &str, message: &str, mark: &str) -> Result<Noise> {
    measured(2 * message.len(), || {
        std::thread::scope(|scope| {
            let other = scope.spawn(|| timed(gateway, path, message, mark));
            timed(gateway, path, message, mark)?;
            other.join().map_err(|_| "a caller has panicked")?.map(drop)
        })
    })
}

fn strict(gateway: &Server, tool: &str, value: &str, mark: &str) -> Result<Noise> {
    let message = tool_call(tool, &json!({"value": "VALUE"})).replace(r#""VALUE""#, value);
    twice_at_once(gateway, "/mcp/strict", &message, mark)
}

/// Sends `message` on `connections`, and reads just the head of each response. For each, the backend sends `bytes`.
fn unread(
    gateway: &Server,
    path: &str,
    message: &str,
    connections: usize,
    bytes: usize,
) -> Result<Noise> {
    let mut clients = (0..connections)
        .map(|_| gateway.client())
        .collect::<Result<Vec<_>>>()?;
    let noise = measured(connections * (message.len() + bytes), || {
        for client in &mut clients {
            client.send("POST", path, "2025-03-26", message)?;
        }
        clients
            .iter_mut()
            .try_for_each(|client| client.wait_for(" 200 "))
    });
    // Long enough for the gateway to fill what the sockets take, and then to see them closed.
    std::thread::sleep(Duration::from_millis(200));
    drop(clients);
    std::thread::sleep(Duration::from_millis(200));
    noise
}

fn abandoned_waits(gateway: &Server, count: usize) -> Result<Noise> {
    let mut client = gateway.client()?;
    let plays = client.call("/mcp/agent", "play_list", &json!({}))?;
    let wait = json!({"play_sid": plays["result"][0]["play_sid"], "timeout_ms": 3_600_000});
    let wait = tool_call("play_status", &wait);
    let mut clients = (0..count)
        .map(|_| gateway.client())
        .collect::<Result<Vec<_>>>()?;
    for client in &mut clients {
        client.send("POST", "/mcp/agent", "2025-11-25", &wait)?;
    }
    // The store takes its work in order, so an answer shows that all before it is done.
    let mut list = || client.call("/mcp/agent", "play_list", &json!({})).map(drop);
    measured(count * wait.len(), || {
        list()?;
        drop(clients);
        list()
    })
}

/// Makes `count` calls of `tool` at once, which all fail, and then one that must succeed.
fn after_failures(gateway: &Server, tool: &str, count: usize) -> Result<Noise> {
    let batch = list(&tool_call(tool, &json!({})), count);
    let mut client = gateway.client()?;
    client.send("POST", "/mcp/stream", "2025-03-26", &batch)?;
    client.wait_for(" 200 ")?;
    timed(
        gateway,
        "/mcp/stream",
        &tool_call("answer", &json!({})),
        SUCCESS,
    )
}
