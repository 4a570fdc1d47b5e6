#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    aws_auth_guard::fuzzing::template(input);
});
