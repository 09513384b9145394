//! The container.
use trace_formats::*;
#[test]
fn round_trip() {
    let source = text::parse(include_str!("stored/everything.v1.trace.txt")).unwrap();
    let mut writer = TraceWriter::new(Vec::new(), source.header()).unwrap();
    copy(&source, &mut writer).unwrap();
    let bytes = writer.finish().unwrap();
    let dump = |s: &dyn Source| {
        let mut o = Vec::new();
        text::write(s, &mut o).unwrap();
        String::from_utf8(o).unwrap()
    };
    let plain = zstd::decode_all(&bytes[..]).unwrap();
    let again = zstd::encode_all(&plain[..], 5).unwrap();
    for form in [bytes, plain, again] {
        assert_eq!(dump(&*open_bytes(form).unwrap()), dump(&source));
    }
}
