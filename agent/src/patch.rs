//! Looks for credentials in what a result's patch adds.

use std::io::Read as _;

use flate2::read::ZlibDecoder;

use crate::secrets::Secrets;

/// The file in which `patch` adds a credential, with its name blanked. The base's own lines and
/// paths don't count, since the coordinator has them already.
pub fn credential_in(patch: &str, secrets: &Secrets) -> Option<String> {
    let mut lines = patch.split('\n');
    let mut file = "";
    while let Some(line) = lines.next() {
        let found = if let Some(twice) = line.strip_prefix("diff --git ") {
            file = twice.get(twice.len() / 2 + 1..).unwrap_or(twice);
            false
        } else if line.starts_with("new file mode ") {
            secrets.occur_in(file.as_bytes())
        } else if line == "GIT binary patch" {
            let body = lines.by_ref().skip(1).take_while(|line| !line.is_empty());
            secrets.occur_in(&binary_contents(body))
        } else {
            let is_added = line.starts_with('+') && line.strip_prefix("+++ ") != Some(file);
            is_added && secrets.occur_in(line.as_bytes())
        };
        if found {
            return Some(secrets.redact(&file.replacen("b/", "", 1)).into_owned());
        }
    }
    None
}

/// Each line is a letter that gives its length, and then base 85. Only the last is padded, and
/// zlib stops before that.
fn binary_contents<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let deflated: Vec<u8> =
        lines.filter_map(|line| base85::decode(line.get(1..)?).ok()).flatten().collect();
    let mut contents = Vec::new();
    // What was read before a fault is searched all the same.
    let _ = ZlibDecoder::new(&deflated[..]).read_to_end(&mut contents);
    contents
}
