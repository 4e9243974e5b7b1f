//! Repairs of a script that has made writes, and answers that might reach the wrong question.

use std::sync::atomic::{AtomicI64, Ordering};

use serde_json::{Value, json};

use crate::support::*;

/// An account that holds 100. `send` takes its value from that. It refuses 13, and breaks down after it has taken 7.
struct Bank {
    backend: TestBackend,
    gateway: Gateway,
}

impl Bank {
    fn open(settings: &str) -> Self {
        let balance = AtomicI64::new(100);
        let backend = TestBackend::start(Wire::Unix, move |request| {
            let params: Value =
                serde_json::from_str(request.params.as_deref().unwrap_or("{}")).unwrap();
            let amount = params["value"]
                .get(0)
                .unwrap_or(&params["value"])
                .as_i64()
                .unwrap_or(0);
            if amount == 13 {
                return Reply::Error(r#"{"code":1,"message":"Unlucky"}"#.into());
            }
            let amount = if request.method == "send" { amount } else { 0 };
            let left = balance.fetch_sub(amount, Ordering::SeqCst) - amount;
            if amount == 7 {
                return Reply::Error(r#"{"code":-32603,"message":"Internal error"}"#.into());
            }
            Reply::Result(left.to_string())
        });
        let gateway = Gateway::with_spec(&backend, &spec_of(&["balance", "send", "log"]), settings);
        Self { backend, gateway }
    }

    /// The play, after `first` has run and failed and `repair` has taken its place.
    #[track_caller]
    fn repair(&self, first: &str, repair: &str) -> Value {
        let agent = self.gateway.agent();
        let play = agent.json("service_agent", json!({"task": "Send"}));
        assert_eq!(
            agent.resume(&play, format!("{first}\n1 / 0"))["awaiting"]["input"],
            "script"
        );
        agent.resume(&play, repair)
    }

    #[track_caller]
    fn choose(&self, play: &Value, word: &str) -> Value {
        self.gateway.agent().json("play_resume", answer(play, word))
    }

    fn calls(&self) -> String {
        Vec::from_iter(self.backend.calls().into_iter().map(|call| call.method)).join(" ")
    }
}

fn answer(play: &Value, input: &str) -> Value {
    json!({"play_sid": play["play_sid"], "question_id": play["awaiting"]["question_id"], "input": input})
}

#[track_caller]
fn question(play: &Value) -> &str {
    play["awaiting"]["question"]
        .as_str()
        .unwrap_or_else(|| panic!("{play:#}"))
}

#[test]
fn a_repair_that_changes_a_write_shows_both_calls_and_its_owner_chooses() {
    for (word, result, calls) in [
        ("reuse", 50, "send"),
        ("send", 0, "send send"),
        ("trust", 0, "send send"),
    ] {
        let bank = Bank::open("");
        let play = bank.repair(
            "shop.send(value=[50, 'damaged'])",
            "result = shop.send(value=[50, 'Damaged item'])",
        );
        assert_contains(
            question(&play),
            r#"about to call shop.send({"value":[50,"Damaged item"]})"#,
        );
        assert_contains(
            question(&play),
            r#"has made shop.send({"value":[50,"damaged"]}), which returned 50"#,
        );
        assert_eq!(bank.calls(), "send");

        let agent = bank.gateway.agent();
        assert_contains(
            agent.error("play_resume", answer(&play, "yes")),
            "reuse, send, trust, rewrite",
        );
        assert_contains(
            agent.error(
                "play_resume",
                json!({"play_sid": play["play_sid"], "input": word}),
            ),
            "question_id",
        );
        assert_eq!(
            (&bank.choose(&play, word)["result"], bank.calls().as_str()),
            (&json!(result), calls)
        );
    }
}

#[test]
fn an_unchanged_repair_whose_read_has_moved_sends_nothing_and_can_be_rewritten() {
    let bank = Bank::open("read_only = ['balance']");
    let code = "result = shop.send(value=shop.balance() // 2)";
    let play = bank.repair(code, code);
    assert_contains(question(&play), r#"shop.send({"value":25})"#);
    assert_contains(
        bank.choose(&play, "rewrite")["awaiting"]["instructions"]
            .as_str()
            .unwrap(),
        r#"{"value":25}"#,
    );
    assert_eq!(
        bank.gateway
            .agent()
            .resume(&play, "result = shop.send(value=50)")["result"],
        50
    );
    assert_eq!(bank.calls(), "balance send balance");
}

#[test]
fn a_repair_is_never_given_an_answer_from_before_a_write_unasked() {
    let first = "shop.balance()\nshop.send(value=30)";
    let bank = Bank::open("");
    let play = bank.repair(first, "shop.send(value=30)\nresult = shop.balance()");
    assert_contains(
        question(&play),
        "has not repeated the earlier shop.balance({}), which returned 100",
    );
    let next = bank.choose(&play, "reuse");
    assert_contains(question(&next), "about to call shop.balance({})");
    assert_contains(
        bank.gateway
            .agent()
            .error("play_resume", answer(&play, "reuse")),
        "no longer awaits that question",
    );
    assert_eq!(
        (&bank.choose(&next, "send")["result"], bank.calls().as_str()),
        (&json!(70), "balance send balance")
    );

    let bank = Bank::open("");
    let play = bank.repair(first, "result = shop.balance()");
    assert_contains(question(&play), "may be out of date");
    assert_eq!(
        [&play["result"], &bank.choose(&play, "accept")["result"]],
        [&Value::Null, &json!(100)]
    );

    let bank = Bank::open("");
    let fresh = bank.choose(&bank.repair(first, "result = shop.balance()"), "send");
    assert_eq!(
        [&fresh["result"], &column(&fresh["calls"], "outcome")],
        [&json!(70), &json!(["ok", "ok", "ok"])]
    );

    let bank = Bank::open("");
    let waits = "import time\nshop.send(value=30)\ntime.sleep(0.01)\nresult = shop.balance()";
    let play = bank.repair("shop.send(value=30)\nshop.balance()", waits);
    assert_contains(question(&play), "has waited longer");
    assert_eq!(
        (&bank.choose(&play, "send")["result"], bank.calls().as_str()),
        (&json!(70), "send balance balance")
    );

    for (first, repair, calls) in [
        (first, "shop.log(value=shop.balance())", "balance send"),
        (
            first,
            "parallel([(shop.log, {}), (shop.send, {'value': 31})])",
            "balance send",
        ),
        (
            "shop.balance()",
            "shop.send(value=30)\nresult = shop.balance()",
            "balance send",
        ),
    ] {
        let bank = Bank::open("");
        question(&bank.repair(first, repair));
        assert_eq!(bank.calls(), calls);
    }
}

#[test]
fn a_repair_that_repeats_the_writes_in_order_or_leaves_their_methods_alone_goes_on() {
    let both = "shop.balance()\nshop.send(value=30)";
    let handled = "try: shop.send(value=13)\nexcept RpcError: shop.send(value=30)";
    let at_once =
        "parallel([(shop.send, {'value': 13}), (shop.send, {'value': 30})], return_errors=True)";
    for (first, again, calls) in [
        (both, both, "balance send balance"),
        ("shop.send(value=30)", "shop.log()", "send log balance"),
        (
            "shop.send(value=13)",
            "shop.send(value=30)",
            "send send balance",
        ),
        (handled, handled, "send send balance"),
        (at_once, at_once, "send send send balance"),
    ] {
        let bank = Bank::open("");
        let play = having(
            "success",
            bank.repair(first, &format!("{again}\nresult = shop.balance()")),
        );
        assert_eq!(
            (&play["result"], bank.calls().as_str()),
            (&json!(70), calls)
        );
    }
}

#[test]
fn a_declared_read_from_before_a_write_keeps_its_answer_in_a_repair_that_makes_the_write_again() {
    let spent = "before = shop.balance()\nshop.send(value=30)\nresult = before - shop.balance()";
    let guarded = "if shop.balance() == 100:\n  shop.send(value=30)\n  {}\nresult = shop.balance()";
    let asking = "before = shop.balance()\nask('Sure?')\nshop.send(value=30)\nresult = before";
    for (first, repair, result) in [
        (spent, spent, 30),
        (
            &guarded.replace("{}", "1 / 0"),
            &guarded.replace("{}", "shop.send(value=5)"),
            65,
        ),
        (spent, "result = shop.balance()", 70),
        (spent, asking, 100),
    ] {
        let bank = Bank::open("read_only = ['balance']");
        let mut play = bank.repair(first, repair);
        if repair == asking {
            play = bank.choose(&play, "yes");
        }
        assert_eq!(having("success", play)["result"], result, "{repair}");
        assert_eq!(
            bank.calls().matches("send").count(),
            if result == 65 { 2 } else { 1 }
        );
    }
}

#[test]
fn a_write_on_which_the_backend_broke_down_is_not_sent_again_unasked() {
    for repair in ["shop.send(value=7)", "shop.send(value=8)"] {
        let bank = Bank::open("");
        let play = bank.repair("shop.send(value=7)", repair);
        assert_contains(question(&play), "may have had its effect before it failed");
        assert_eq!(bank.calls(), "send");
        bank.choose(&play, "send");
        assert_eq!(bank.calls(), "send send");
    }
    let stale = Bank::open("").repair(
        "shop.balance()\nshop.send(value=7)",
        "result = shop.balance()",
    );
    assert_contains(question(&stale), "may be out of date");
}

#[test]
fn a_repair_draws_the_earlier_random_values_for_the_earlier_writes_and_others_for_new_ones() {
    let draw = "import random, uuid\nfresh = lambda: [1, str(uuid.uuid4()), random.random()]";
    let first = format!("{draw}\nshop.send(value=fresh())");
    for repair in [
        "shop.send(value=fresh())\nshop.send(value=fresh())",
        "LITERAL\nshop.send(value=fresh())",
        "shop.log(value=fresh())",
    ] {
        let bank = Bank::open("");
        let agent = bank.gateway.agent();
        let values = || {
            Vec::from_iter(bank.backend.calls().iter().map(|call| {
                serde_json::from_str::<Value>(call.params.as_ref().unwrap()).unwrap()["value"]
                    .take()
            }))
        };
        let play = agent.json("service_agent", json!({"task": "Send"}));
        agent.resume(&play, format!("{first}\n1 / 0"));
        let repair = format!(
            "{draw}\n{}",
            repair.replace("LITERAL", &format!("shop.send(value={})", values()[0]))
        );
        agent.resume(&play, format!("{repair}\n1 / 0"));
        let [old, new] = values().try_into().unwrap();
        assert!(old[1] != new[1] && old[2] != new[2], "{repair}");
        if !repair.contains("log") {
            having("success", agent.resume(&play, repair));
            assert_eq!(values().len(), 2);
        }
    }
}

#[test]
fn an_answer_that_names_its_question_lands_on_no_other() {
    let gateway = Gateway::for_backend(&TestBackend::echoing(Wire::Unix));
    let agent = gateway.agent();
    let first = agent.script("result = [ask('Go on?'), ask('Go on?')]");
    let second = agent.json("play_resume", answer(&first, "yes"));
    assert_contains(
        agent.error("play_resume", answer(&first, "yes")),
        "no longer awaits that question",
    );
    assert_eq!(
        agent.json("play_resume", answer(&second, "no"))["result"],
        json!(["yes", "no"])
    );
}

#[test]
fn a_cancelled_play_sends_none_of_the_writes_that_wait_in_the_queue() {
    for (wire, is_cancelled_elsewhere) in
        [(Wire::Unix, false), (Wire::Tcp, false), (Wire::Unix, true)]
    {
        let backend = TestBackend::echoing(wire);
        let settings = "agent.lease = '1h'\ndefaults = { max_in_flight = 2, queue_timeout = '1h', timeout = '1h' }";
        let folder = Gateway::folder_for(&backend, settings);
        let gateway = Gateway::in_folder(&folder);
        let sid = gateway
            .agent()
            .start("parallel([(shop.hold, {'value': n}) for n in range(6)])");
        backend.wait_for_requests(2);
        let other = is_cancelled_elsewhere.then(|| Gateway::in_folder(&folder));
        having(
            "cancelled",
            other
                .as_ref()
                .unwrap_or(&gateway)
                .agent()
                .json("play_cancel", json!({"play_sid": sid})),
        );
        backend.release();
        eventually(|| gateway.process.children().is_empty().then_some(()));
        let outcomes = column(&gateway.agent().stopped(&sid)["calls"], "outcome");
        assert_eq!(
            (outcomes, backend.calls().len()),
            (json!(["ok", "ok", "error", "error", "error", "error"]), 2)
        );
    }
}
