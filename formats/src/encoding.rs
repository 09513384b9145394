//! The one place where bytes become text.

/// The text that `bytes` hold, in UTF-8 or in the encoding that a byte-order mark names. Every
/// line end becomes `\n`. Bytes that are not text become replacement characters, which do no harm
/// in a comment.
///
/// ```
/// assert_eq!(trace_formats::decode(b"\xff\xfea\0\r\0\n\0b\0\r\0"), "a\nb\n");
/// ```
pub fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut normalised = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        match line.strip_suffix('\n') {
            Some(line) => {
                normalised.extend([&line.trim_end_matches('\r').replace('\r', "\n"), "\n"])
            }
            None => normalised.push_str(&line.replace('\r', "\n")),
        }
    }
    normalised
}
