//! Finding tools by their words and by their meaning.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::*;

/// An endpoint for which a basket is a cart. Its `model` says in which dimension, and it is down while that is 0.
fn embeddings(model: &Arc<AtomicUsize>) -> TestBackend {
    let model = Arc::clone(model);
    TestBackend::start(Wire::Http, move |request| {
        let first = model.load(Ordering::SeqCst);
        let embed = |(index, text): (usize, &Value)| {
            let is_cart = ["cart", "basket"]
                .iter()
                .any(|word| text.as_str().unwrap().contains(word));
            let mut embedding = [0.0; 8];
            embedding[2 * first + usize::from(is_cart)] = 0.5;
            json!({"index": index, "embedding": embedding})
        };
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let data = Vec::from_iter(
            body["input"]
                .as_array()
                .unwrap()
                .iter()
                .enumerate()
                .map(embed)
                .rev(),
        );
        Reply::Body(
            if first == 0 { 503 } else { 200 },
            json!({"data": data}).to_string(),
        )
    })
}

fn folder(endpoint: &TestBackend, settings: &str) -> Folder {
    let settings = format!(
        "{settings}\n[search.embeddings]\nbase_url = '{}/v1'\nname = 'mini'\napi_key = 'embedding-key'\n\
         [services.shop]\nbackend = 'unix:none.sock'\nspec = 'shop.json'\nprobe = false\nrequire.cart_empty = 'staff'",
        endpoint.address
    );
    Folder::with(&[
        ("rpcgate.toml", &settings),
        (
            "shop.json",
            &spec_of(&["order_get", "cart_update", "cart_empty"]),
        ),
    ])
}

fn found(client: &Client, query: &str) -> Value {
    column(
        &client.json("search_tools", json!({"query": query})),
        "tool",
    )
}

fn times_embedded(endpoint: &TestBackend, words: &str) -> usize {
    endpoint
        .requests()
        .iter()
        .filter(|request| request.body.contains(words))
        .count()
}

fn embeds_each_text_once(store: &str) {
    let endpoint = embeddings(&AtomicUsize::new(1).into());
    let folder = folder(&endpoint, &(store.to_owned() + &key_table("ada", "7", "")));
    for _start in 0..2 {
        let gateway = Gateway::in_folder(&folder);
        gateway.process.wait_for_log("search has the vectors");
        assert_eq!(
            found(&gateway.at("/mcp").key("ada-key-0123456789"), "basket"),
            json!(["cart_update"])
        );
    }
    assert_eq!(times_embedded(&endpoint, "cart update"), 1);
    let request = endpoint.last();
    assert_eq!(
        (request.target(), request.head.header("authorization")),
        ("/v1/embeddings", Some("Bearer embedding-key"))
    );
}

#[test]
fn a_caller_finds_its_own_tools_by_meaning_and_each_text_is_embedded_once() {
    embeds_each_text_once("");
}

#[test]
#[ignore = "needs tests/with-postgres"]
fn vectors_are_kept_in_postgres_too() {
    embeds_each_text_once(&postgres_store());
}

#[test]
fn search_goes_by_words_while_the_endpoint_is_down_and_follows_new_tools_and_models() {
    let model = Arc::new(AtomicUsize::new(0));
    let endpoint = embeddings(&model);
    let folder = folder(&endpoint, "");
    let gateway = Gateway::in_folder(&folder);
    let all = gateway.at("/mcp");
    let finds = |tool: &str| {
        eventually(|| {
            found(&all, "basket")
                .to_string()
                .contains(tool)
                .then_some(())
        })
    };
    gateway
        .process
        .wait_for_log("not all tools can be embedded yet");
    assert_eq!(found(&all, "order")[0], "order_get");
    model.store(1, Ordering::SeqCst);
    finds("cart_update");

    folder.replace(
        "shop.json",
        spec_of(&["order_get", "cart_update", "cart_empty", "cart_share"]),
    );
    finds("cart_share");
    assert_eq!(times_embedded(&endpoint, "cart update"), 1);
    model.store(2, Ordering::SeqCst);
    finds("cart_update");
    assert_eq!(times_embedded(&endpoint, "cart update"), 2);

    model.store(0, Ordering::SeqCst);
    assert_eq!(found(&all, "order")[0], "order_get");
}

#[test]
fn contractions_and_whole_names_count_and_the_workspace_comes_when_it_is_asked_for() {
    let methods = [
        "get_account_file_size",
        "create_contact",
        "add_account",
        "get_cfg",
        "list_msgs",
        "send_msg",
    ];
    let gateway = Gateway::with_spec(&TestBackend::echoing(Wire::Unix), &spec_of(&methods), "");
    for (query, tool) in [
        ("create an account", "add_account"),
        ("read the config", "get_cfg"),
        ("list messages", "list_msgs"),
        ("send a message", "send_msg"),
        ("delegate a task to a peer", "delegate_task"),
    ] {
        assert_eq!(found(&gateway.at("/mcp"), query)[0], tool, "{query}");
    }
}
