#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| rpcgate::fuzz::response(data));
