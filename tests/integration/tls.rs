//! TLS and HTTP/2 on listeners, and private authorities for backends.

use std::sync::Arc;

use bytes::Bytes;
use h2::client::SendRequest;
use hyper::Request;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use crate::support::*;

const TLS: &str = "tls = { certificate = 'ca.pem', key = 'key.pem' }\n";

fn folder(backend: &TestBackend, settings: &str) -> Folder {
    let folder = Gateway::folder_for(
        backend,
        &format!("{TLS}defaults.result_budget = 'off'\n{settings}"),
    );
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    folder.write(
        "ca.pem",
        format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n")),
    );
    folder.write("key.pem", made.signing_key.serialize_pem());
    folder
}

/// An HTTP/2 client that takes `window` bytes of each response, and the task that ends with its connection.
async fn connect(
    gateway: &Gateway,
    window: u32,
) -> (SendRequest<Bytes>, impl Future<Output = ()> + use<>) {
    let pem = std::fs::read_to_string(gateway.process.folder.join("ca.pem")).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(pem.trim_start_matches('\u{feff}').as_bytes()).unwrap())
        .unwrap();
    let mut config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_root_certificates(roots)
    .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    let plain = tokio::net::TcpStream::connect(gateway.address.strip_prefix("https://").unwrap())
        .await
        .unwrap();
    let tls = tokio_rustls::TlsConnector::from(Arc::new(config))
        .connect("127.0.0.1".try_into().unwrap(), plain);
    let handshake = h2::client::Builder::new()
        .initial_window_size(window)
        .handshake(tls.await.unwrap());
    let (client, connection) = handshake.await.unwrap();
    let ended = tokio::spawn(connection);
    (client, async {
        drop(
            tokio::time::timeout(PATIENCE, ended)
                .await
                .expect("the connection stayed open"),
        )
    })
}

fn post(
    client: &mut SendRequest<Bytes>,
    host: &str,
    message: String,
) -> h2::client::ResponseFuture {
    let request = Request::post(format!("https://{host}/mcp/shop"))
        .body(())
        .unwrap();
    let (response, mut body) = client.send_request(request, false).unwrap();
    body.send_data(message.into(), true).unwrap();
    response
}

async fn text(response: h2::client::ResponseFuture) -> String {
    let mut body = response.await.unwrap().into_body();
    let mut all = Vec::new();
    while let Some(part) = body.data().await {
        all.extend_from_slice(part.as_ref().unwrap());
        body.flow_control()
            .release_capacity(part.unwrap().len())
            .unwrap();
    }
    let reply: serde_json::Value = serde_json::from_slice(&all).unwrap();
    reply["result"]["content"][0]["text"]
        .as_str()
        .unwrap()
        .into()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listener_speaks_http_2_and_http_1_over_tls_and_nothing_plain() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::in_folder(&folder(&backend, ""));
    let (mut client, ended) = connect(&gateway, 65_535).await;
    let held = post(
        &mut client,
        "localhost",
        call_message(1, "hold", json!({"value": "held"})),
    );
    let large = "x".repeat(300_000);
    assert_eq!(
        text(post(
            &mut client,
            "localhost",
            call_message(2, "echo", json!({"value": large}))
        ))
        .await,
        large
    );
    assert_eq!(
        post(&mut client, "evil.example", "{}".into())
            .await
            .unwrap()
            .status(),
        403
    );

    let folder = &gateway.process.folder;
    folder.write(
        "ca.pem",
        std::fs::read_to_string(folder.join("ca.pem"))
            .unwrap()
            .trim_start_matches('\u{feff}'),
    );
    assert_eq!(
        folder
            .run(&[
                "call",
                "shop",
                "echo",
                r#"{"value":1}"#,
                "--url",
                &gateway.address
            ])
            .stdout,
        "1"
    );
    let plain = send_raw(
        &gateway.address.replace("https", "http"),
        "GET /health HTTP/1.1\r\n\r\n",
    );
    assert!(!plain.until_closed().contains("HTTP/"));
    assert_contains(
        folder.run(&["connect", "cursor"]).stdout,
        "https://127.0.0.1:9988/mcp/shop",
    );

    gateway.process.terminate();
    gateway.process.wait_for_log("stopping");
    backend.release();
    assert_eq!(text(held).await, "held");
    ended.await;
    assert_eq!(gateway.process.finish().code, Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_or_stalled_client_is_dropped_but_one_that_waits_for_a_call_is_not() {
    let backend = TestBackend::echoing(Wire::Unix);
    let limits = "[limits]\nheader_timeout = '1s'\nkeep_alive = '200ms'\nwrite_timeout = '200ms'";
    let gateway = Gateway::in_folder(&folder(&backend, limits));
    let (mut patient, ended) = connect(&gateway, 65_535).await;
    let held = post(
        &mut patient,
        "localhost",
        call_message(1, "hold", json!({"value": "held"})),
    );

    let no_handshake = send_raw(&gateway.address.replace("https", "http"), "");
    let (_silent, silent_ended) = connect(&gateway, 65_535).await;
    let (mut stalled, stalled_ended) = connect(&gateway, 0).await;
    let _unread = post(
        &mut stalled,
        "localhost",
        call_message(1, "echo", json!({"value": "x".repeat(1 << 20)})),
    );
    tokio::join!(silent_ended, stalled_ended);
    assert_eq!(no_handshake.until_closed(), "");

    backend.release();
    assert_eq!(text(held).await, "held");
    ended.await;
}

#[test]
fn a_key_that_does_not_go_with_the_certificate_stops_the_start() {
    let folder = folder(&TestBackend::echoing(Wire::Unix), "");
    for (key, cause) in [
        (
            rcgen::KeyPair::generate().unwrap().serialize_pem(),
            "rpcgate.toml:1: tls.key: it does not go with",
        ),
        (
            "-----BEGIN PRIVATE KEY-----\nhunter2".into(),
            "holds no unencrypted private key",
        ),
    ] {
        folder.write("key.pem", key);
        let error = folder.run(&["serve"]).stderr;
        assert_contains(&error, cause);
        assert!(!error.contains("hunter2"));
    }
}

#[test]
fn a_private_authority_is_trusted_for_its_own_service_only() {
    for wire in [Wire::Https, Wire::Wss] {
        let backend = TestBackend::echoing(wire);
        let private = format!(
            "[services.private]\nbackend = '{}'\nspec = 'shop.json'\nca = 'private.pem'",
            backend.address
        );
        let folder = Gateway::folder_for(&backend, &private);
        folder.write("private.pem", &backend.certificate);
        let gateway = Gateway::in_folder(&folder);
        gateway.call_on("private", "echo", "{}").text();
        assert_contains(
            gateway.call("echo", "{}").error_text(),
            "invalid peer certificate",
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_response_is_dropped_and_the_others_on_its_connection_go_on() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::in_folder(&folder(
        &backend,
        "defaults.max_buffered = '1MiB'\nlimits.write_timeout = '2s'",
    ));
    let (mut client, _ended) = connect(&gateway, 1000).await;
    let held = post(
        &mut client,
        "localhost",
        call_message(1, "hold", json!({"value": "held"})),
    );
    let large = call_message(2, "echo", json!({"value": "x".repeat(1 << 20)}));
    let _unread = post(&mut client, "localhost", large.clone()).await.unwrap();
    let started = std::time::Instant::now();
    while text(post(&mut client, "localhost", large.clone()))
        .await
        .contains("no room")
    {
        assert!(started.elapsed() < PATIENCE);
    }
    backend.release();
    assert_eq!(text(held).await, "held");
}

#[test]
fn a_renewed_certificate_is_served_without_a_restart() {
    let backend = TestBackend::echoing(Wire::Unix);
    let old = folder(&backend, "");
    let new = folder(&backend, "");
    let gateway = Gateway::in_folder(&old);
    new.write("ca.pem", new.read("ca.pem").trim_start_matches('\u{feff}'));
    let works = || {
        new.run(&["call", "shop", "echo", "--url", &gateway.address])
            .code
            == Some(0)
    };
    assert!(!works());
    for name in ["ca.pem", "key.pem"] {
        old.replace(name, new.read(name));
    }
    eventually(|| works().then_some(()));
}
