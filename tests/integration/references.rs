//! Where a `$ref` may lead, and where it may not.

use serde_json::{Value, json};

use crate::support::*;

fn advertised(folder: &Folder, spec: &str) -> Value {
    let finished = folder.run(&["tools", "--json", spec]);
    serde_json::from_str::<Value>(&finished.stdout)
        .unwrap_or_else(|_| panic!("{}", finished.stderr))["tools"][0]
        .take()
}

#[test]
fn every_part_of_a_method_may_be_a_reference_and_a_sibling_wins() {
    let to = |pointer: &str| json!({"$ref": format!("#/components/{pointer}")});
    let mut spec = document(json!([to("x-methods/f")]));
    spec["components"] = json!({
        "x-methods": {"f": {
            "name": "f",
            "tags": [to("tags/t")],
            "params": [{"$ref": "#/components/contentDescriptors/p", "description": "Nearer."}],
            "result": to("contentDescriptors/p"),
            "errors": [to("errors/e")],
            "examples": [to("examplePairings/x")],
        }},
        "contentDescriptors": {"p": {"name": "p", "description": "Further.", "required": true, "schema": to("schemas/a~1b%20c/properties/d")}},
        "schemas": {"a/b c": {"properties": {"d": {"type": "integer"}}}},
        "errors": {"e": {"code": 7, "message": "Gone"}},
        "examplePairings": {"x": {"params": [to("examples/v")]}},
        "examples": {"v": {"name": "a label", "value": 5}},
        "tags": {"t": {"name": "t"}},
    });
    let tool = advertised(&Folder::with(&[("s.json", &spec.to_string())]), "s.json");
    assert_eq!(
        tool["description"],
        "Calls f(p: integer).\n\nReturns: integer - Further.\nErrors: 7 Gone\nExample: {\"p\":5}"
    );
    assert_eq!(
        tool["inputSchema"]["properties"]["p"],
        json!({"type": "integer", "description": "Nearer."})
    );
}

#[test]
fn other_files_are_found_beside_the_referrer_above_it_or_by_their_id() {
    for reference in [
        "types/a.yaml#/A",
        "./shared/b.json#/B",
        "../shared/b.json#/B",
        "https://ids.example/c#/definitions/C",
        "d%20d.json",
    ] {
        let folder = Folder::with(&[
            (
                "root/api/spec.json",
                &one_param(json!({"$ref": reference})).to_string(),
            ),
            (
                "root/api/types/a.yaml",
                "\u{feff}A: {$ref: '../../shared/b.json#/B'}\r\n",
            ),
            (
                "root/api/d d.json",
                r#"{"$id": "https://ids.example/d", "$ref": "c#/definitions/C"}"#,
            ),
            (
                "root/shared/b.json",
                r##"{"B": {"$ref": "#/Own"}, "Own": {"type": "boolean"}}"##,
            ),
            (
                "root/schemas/deep/c.json",
                r#"{"$id": "https://ids.example/c", "definitions": {"C": {"type": "boolean"}}}"#,
            ),
        ]);
        assert_eq!(
            advertised(&folder, "root/api/spec.json")["inputSchema"]["properties"]["value"],
            json!({"type": "boolean"}),
            "{reference}"
        );
    }
}

#[test]
fn a_reference_is_never_downloaded() {
    let host = TestBackend::start(Wire::Http, |_| {
        Reply::Body(200, r#"{"type":"boolean"}"#.into())
    });
    let spec =
        one_param(json!({"$schema": host.address, "$ref": format!("{}/s.json", host.address)}));
    let backend = TestBackend::echoing(Wire::Unix);
    assert_eq!(
        Gateway::with_spec(&backend, &spec, "")
            .call("f", json!({"value": 1}))
            .text(),
        "1"
    );
    assert_eq!(host.connections(), 0);
}

#[test]
fn a_document_from_a_backend_or_url_reads_no_file() {
    let folder = Folder::with(&[("private.json", r#"{"description": "hunter2"}"#)]);
    let path = folder.join("private.json").display().to_string();
    for reference in ["private.json".into(), format!("file://{path}"), path] {
        let spec = one_param(json!({"$ref": reference})).to_string();
        folder.write("local.json", &spec);
        assert_contains(advertised(&folder, "local.json").to_string(), "hunter2");

        let server = TestBackend::start(Wire::Http, move |request| match request.method.as_str() {
            "rpc.discover" => Reply::Result(spec.clone()),
            _ => Reply::Body(200, spec.clone()),
        });
        let gateway = Gateway::from_process(folder.spawn(&[
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--backend",
            &server.address,
        ]));
        for tool in [
            &advertised(&folder, &server.address),
            &gateway.tools_of("api")[0],
        ] {
            assert_eq!(tool["inputSchema"]["properties"]["value"], json!({}));
        }
        gateway.process.wait_for_log("cannot refer to other files");
    }
}

#[test]
fn a_dangling_reference_accepts_anything_and_the_rest_still_counts() {
    let nested =
        json!({"properties": {"lost": {"$ref": "gone.json"}, "kept": {"type": "integer"}}});
    let params =
        json!([{"$ref": "#/components/contentDescriptors/Lost"}, {"name": "b", "schema": nested}]);
    let spec = document(json!([{"name": "f", "paramStructure": "by-position", "params": params}]));
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec, "");
    assert_eq!(
        gateway
            .call("f", json!({"Lost": "a", "b": {"lost": []}}))
            .text(),
        r#"["a",{"lost":[]}]"#
    );
    gateway.call("f", json!({"b": {"kept": "a"}})).error_text();
    gateway
        .process
        .wait_for_log(r#"cannot resolve $ref "gone.json": there is no such file"#);
}
