//! The one place where bytes become text.

/// The text that `bytes` hold, in UTF-8 or in the encoding that a byte-order mark names. Every
/// line end becomes `\n`. Bytes that are not text become replacement characters, which do no harm
/// in a comment.
///
/// ```
/// assert_eq!(trace_formats::decode(b"\xff\xfea\0\r\0\n\0b\0\r\0"), "a\nb\n");
/// ```
pub fn decode(bytes: &[u8]) -> String {
    with_plain_line_ends(&encoding_rs::UTF_8.decode(bytes).0)
}

/// What [`decode`] makes of `pieces` joined, in blocks of whole lines. A line is cut only once it
/// is longer than `longest` bytes.
pub(crate) fn decode_in_blocks<'a>(
    pieces: impl Iterator<Item = &'a [u8]>,
    longest: usize,
) -> impl Iterator<Item = String> {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let mut rest = String::new();
    pieces.map(Some).chain([None]).map(move |piece| {
        let bytes = piece.unwrap_or_default();
        rest.reserve(decoder.max_utf8_buffer_length(bytes.len()).expect("pieces are small"));
        _ = decoder.decode_to_string(bytes, &mut rest, piece.is_none());
        // A last `\r` may be the first half of a line end.
        let whole = match rest.trim_end_matches('\r').rfind(['\n', '\r']) {
            Some(end) if piece.is_some() => end + 1,
            None if piece.is_some() && rest.len() <= longest + 1 => 0,
            _ => rest.len(),
        };
        with_plain_line_ends(rest.drain(..whole).as_str())
    })
}

fn with_plain_line_ends(text: &str) -> String {
    if !text.contains('\r') {
        return text.into();
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_join_to_the_whole_text_wherever_the_pieces_end() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let letters = ['a', 'é', '€', '\r', '\n'];
            let text: String = (0..rng.usize(..40)).map(|_| letters[rng.usize(..5)]).collect();
            let utf16 =
                format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            for bytes in [text.into_bytes(), utf16] {
                let blocks = decode_in_blocks(bytes.chunks(rng.usize(1..9)), 1000);
                let mut blocks: Vec<_> = blocks.filter(|block| !block.is_empty()).collect();
                assert_eq!(blocks.concat(), decode(&bytes));
                blocks.pop();
                assert!(blocks.iter().all(|block| block.ends_with('\n')), "{blocks:?}");
            }
        }
    }
}
