//! Any bytes in; a checked model or a rendered error out, and never a panic or a hang.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = orthoscore::Model::parse(&String::from_utf8_lossy(bytes)) {
        assert!(error.render(false).starts_with("error"));
    }
});
