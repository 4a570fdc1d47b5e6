#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    aws_auth_guard::fuzzing::plan(input);
});
