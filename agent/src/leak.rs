//! Spots the id of the withheld commit.

use trial::CommitId;

/// Whether `text` names `commit`, whole or by its first seven or more digits.
pub fn mentions(commit: CommitId, text: &[u8]) -> bool {
    let id = commit.to_string();
    memchr::memmem::find_iter(text, &id[..7]).any(|at| {
        let digits =
            text[at..].iter().take(id.len() + 1).take_while(|byte| byte.is_ascii_hexdigit());
        let starts_a_number = at == 0 || !text[at - 1].is_ascii_hexdigit();
        starts_a_number && id.as_bytes().starts_with(&text[at..at + digits.count()])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_commit_s_own_digits_are_a_mention() {
        let id = "49a0484bdfc3aa11bb22cc33dd44ee55ff660077";
        let named = |text: &str| mentions(id.parse().unwrap(), text.as_bytes());
        assert!(named(id) && named("see 49a0484.") && named(r"log:\n49a0484bd fix"));
        assert!(!named("49a048") && !named("049a0484") && !named("49a0484c"));
    }
}
