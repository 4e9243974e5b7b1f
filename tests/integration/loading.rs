//! Where documents come from, and what happens when one cannot be had.

use serde_json::json;

use crate::support::*;

const YAML: &str = "openrpc: 1.2.6\nmethods:\n  - name: echo\n    params:\n      - {name: value, schema: {type: integer}}\n";

fn serve(folder: &Folder, flags: &[&str]) -> Gateway {
    Gateway::from_process(
        folder.spawn(
            &[
                &["serve", "--listen", "127.0.0.1:0", "--name", "shop"],
                flags,
            ]
            .concat(),
        ),
    )
}

#[test]
fn a_backend_on_any_wire_is_asked_for_its_document() {
    for wire in Wire::ALL {
        let backend = TestBackend::start(wire, |request| {
            if request.method == "rpc.discover" {
                Reply::Result(spec())
            } else {
                request.echo()
            }
        });
        let gateway = serve(
            &Folder::with(&[("ca.pem", &backend.certificate)]),
            &["--backend", &backend.address],
        );
        assert_eq!(gateway.call("echo", json!({"value": 1})).text(), "1");
    }
}

#[test]
fn without_rpc_discover_the_document_is_looked_for_beside_the_path_and_at_the_root() {
    for line in [
        "GET /api/openrpc.json HTTP/1.1",
        "GET /openrpc.json HTTP/1.1",
    ] {
        let backend =
            TestBackend::start(Wire::Http, move |request| match request.method.as_str() {
                "rpc.discover" => {
                    Reply::Error(r#"{"code":-32601,"message":"Method not found"}"#.into())
                }
                _ if request.head.line == line => Reply::Body(200, spec()),
                _ => Reply::Body(404, String::new()),
            });
        assert_eq!(
            serve(
                &Folder::with(&[]),
                &["--backend", &format!("{}/api/rpc", backend.address)]
            )
            .tools()[3]["name"],
            "order_create"
        );
    }
}

#[test]
fn a_url_is_followed_through_redirects_without_the_backends_credentials() {
    let host = TestBackend::start(Wire::Http, |_| Reply::Body(200, YAML.into()));
    let redirect = format!(
        "HTTP/1.1 302 Found\r\nLocation: {}/moved\r\nContent-Length: 0\r\n\r\n",
        host.address
    );
    let backend = TestBackend::start(Wire::Http, move |_| Reply::Raw(redirect.clone()));
    let settings = format!(
        "[services.shop]\nbackend = '{0}'\nspec = '{0}/spec'\nheaders.X-Key = 'k'",
        backend.address
    );
    assert_eq!(
        Gateway::in_folder(&Folder::with(&[("rpcgate.toml", &settings)]))
            .tools()
            .len(),
        1
    );
    assert_eq!(
        [&backend, &host].map(|server| server.last().head.header("x-key").is_some()),
        [true, false]
    );
}

#[test]
fn a_document_reads_alike_however_it_was_saved() {
    let json = document(
        json!([{"name": "echo", "params": [{"name": "value", "schema": {"type": "integer"}}]}]),
    );
    let pretty = format!("{json:#}");
    let folder = Folder::with(&[
        ("clean.json", &pretty),
        (
            "windows.json",
            &format!("\u{feff}{}", pretty.replace('\n', "\r\n")),
        ),
        ("yaml.json", YAML),
        (
            "windows.yaml",
            &format!("\u{feff}{}", YAML.replace('\n', "\r\n")),
        ),
        ("json.yaml", &pretty),
        (
            "reply.json",
            &json!({"jsonrpc": "2.0", "id": 1, "result": json}).to_string(),
        ),
    ]);
    folder.write(
        "utf16.json",
        format!("\u{feff}{pretty}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let clean = folder.run(&["tools", "--json", "clean.json"]).stdout;
    assert_contains(&clean, r#""value":{"type":"integer"}"#);
    for name in [
        "windows.json",
        "yaml.json",
        "windows.yaml",
        "json.yaml",
        "reply.json",
        "utf16.json",
    ] {
        assert_eq!(
            folder.run(&["tools", "--json", name]).stdout,
            clean,
            "{name}"
        );
    }
}

#[test]
fn a_service_that_cannot_load_says_why_and_the_others_work() {
    let backend = TestBackend::echoing(Wire::Unix);
    let services = [
        ("shop", "shop.yaml"),
        ("missing", "shop.json"),
        ("broken", "broken.json"),
        ("rest", "rest.json"),
        ("noted", "noted.json"),
    ];
    let settings = services.map(|(name, spec)| {
        format!(
            "[services.{name}]\nbackend = '{}'\nspec = '{spec}'\n",
            backend.address
        )
    });
    let gateway = Gateway::in_folder(&Folder::with(&[
        (
            "rpcgate.toml",
            &(settings.concat() + "[services.down]\nbackend = 'unix:gone.sock'\n[services.lost]"),
        ),
        ("shop.yaml", YAML),
        ("broken.json", "{\n  \"methods\": [,]\n}"),
        ("noted.json", "// A comment\n{\"methods\": []}"),
        ("rest.json", r#"{"openapi": "3.1.0"}"#),
    ]));
    for (name, cause) in [
        (
            "missing",
            r#"rpcgate.toml:6: service "missing": cannot read shop.json: no such file (did you mean shop.yaml?)"#,
        ),
        ("broken", "broken.json:2:15: not valid JSON: expected value"),
        ("rest", "it is OpenAPI"),
        ("noted", "noted.json:1:1: not valid JSON"),
        ("down", "cannot be reached at gone.sock"),
        ("lost", "it has no backend"),
    ] {
        let response = gateway.call_on(name, "echo", "{}").0;
        assert_eq!(response.status, 503);
        assert_contains(response.json()["error"]["message"].as_str().unwrap(), cause);
    }
    assert_eq!(gateway.call("echo", json!({"value": 1})).text(), "1");
}

#[test]
fn a_backend_that_hangs_over_its_document_holds_up_no_one_else() {
    let hung = TestBackend::start(Wire::Tcp, |_| Reply::Held(Reply::Result(spec()).into()));
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(
        &backend,
        &spec(),
        &format!("[services.slow]\nbackend = '{}'", hung.address),
    );
    hung.wait_for_requests(1);
    gateway.call("echo", "{}").text();
    hung.release();
    assert_eq!(gateway.tools_of("slow").len(), 4);
}

#[test]
fn without_settings_each_document_in_specs_with_a_server_is_a_service() {
    let backend = TestBackend::echoing(Wire::Http);
    let port = backend.address.rsplit(':').next().unwrap();
    let served = format!(
        "{YAML}servers: [{{url: 'http://127.0.0.1:${{port}}', variables: {{port: {{default: {port}}}}}}}]"
    );
    let folder = Folder::with(&[
        ("specs/shop.openrpc.yaml", &served),
        ("specs/admin.yaml", &served),
        ("specs/nowhere.yaml", YAML),
    ]);
    let gateway = Gateway::in_folder(&folder);
    assert_eq!(gateway.call("echo", json!({"value": 1})).text(), "1");
    assert_contains(
        gateway.process.log(),
        r#"admin.yaml is not served: the name "admin" is reserved"#,
    );
    assert_contains(
        gateway.process.log(),
        "needs a backend, or a usable servers[0].url",
    );

    folder.write(
        "rpcgate.toml",
        "specs_dir = 'specs'\n[services.shop]\nparams = 'by-position'",
    );
    assert_eq!(
        Gateway::in_folder(&folder)
            .call("echo", json!({"value": 1}))
            .text(),
        "[1]"
    );
}
