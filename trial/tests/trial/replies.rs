//! Replies as models write them.

use proptest::prelude::*;
use serde_json::json;
use trial::reply::{ReplyState, normalize_path, parse};

const BLOCK: &str = r#"{"citations":[{"hunk":"1","path":"a.go","lines":"1:2"}],"unknown":["2"]}"#;

#[test]
fn ordinary_ways_to_write_a_block_mean_the_same() {
    let expected = parse(&format!("```json\n{BLOCK}\n```"));
    assert_eq!(expected.state, ReplyState::Present);
    assert_eq!((&*expected.citations[0].path, &*expected.unknown[0]), ("a.go", "2"));
    for reply in [
        "@",
        "\u{feff} @\n",
        "```\n@\n```",
        "Done.\r\n```json\r\n@\r\n```\r\n",
        "Here: ```JSON\n@```",
        "```json @ ``` and that is all",
        "```json title=x\n@\n``` bye",
        "````json\n@\n````",
        "- so:\n  ```json\n  @\n  ```",
        "```json\n@",
        "```json\n@\nThat is all.",
        "```go\nfunc f() {}\n```\n```json\n@\n```\n```sh\ngo test\n```",
        "```json\n{\"citations\":[]}\n```\nOr rather:\n```json\n@\n```",
        "the cut end of a block\n```\nSo:\n```\n@\n```",
        "```go\nnever closed\n```json\n@\n```",
        "Fences look like ``` this.\n```json\n@\n```\nThe \"citations\" are above.",
        r#"{"Citations":null,"citations":[{"HUNK":1,"Path":"a.go","lines":"1:2","relation":null,"why":"```json\n{}```"}],"unknown":[2]}"#,
    ] {
        assert_eq!(parse(&reply.replace('@', BLOCK)), expected, "{reply}");
    }
}

#[test]
fn a_reply_without_a_sound_block_cites_nothing() {
    for (reply, state) in [
        ("", ReplyState::Absent),
        (" \n", ReplyState::Absent),
        ("No \"citations\" to give.", ReplyState::Absent),
        ("```json\n{\"other\":1}\n```", ReplyState::Absent),
        ("```json\n{\"citations\":null}\n```", ReplyState::Malformed),
        ("```json\n{\"citations\":[\"a.go\"]}\n```", ReplyState::Malformed),
        ("```json\n{\"citations\":[{\"path\":[]}]}\n```", ReplyState::Malformed),
        ("```json\n@,\n```", ReplyState::Malformed),
        ("```json\n@\n```\n```json\n{\"citations\":[{\"hunk\"", ReplyState::Malformed),
    ] {
        let parsed = parse(&reply.replace('@', BLOCK));
        assert_eq!((parsed.state, parsed.citations.len()), (state, 0), "{reply}");
    }
}

#[test]
fn a_fault_in_unknown_keeps_the_citations() {
    let parsed = parse(&BLOCK.replace(r#"["2"]"#, r#""none""#));
    assert_eq!((parsed.citations.len(), parsed.unknown.len()), (1, 0));
}

#[test]
fn paths_are_compared_bare() {
    let bare = [" ./a/b.go\t", "a/", "../a", ".a"].map(normalize_path);
    assert_eq!(bare, ["a/b.go", "a", "../a", ".a"]);
}

const NOISE: &str = r#"(```|`|json|\n|\r\n| |\{|\}|"|"citations"|:|\[|\]|é|x){0,30}"#;

proptest! {
    #[test]
    fn the_last_block_is_read_whatever_precedes_it(
        before in NOISE,
        paths in prop::collection::vec(r"(```|\n|\PC){0,9}x", 0..4),
        (pretty, crlf, closed) in any::<(bool, bool, bool)>(),
    ) {
        let citations: Vec<_> = paths.iter().map(|path| json!({"hunk": 1, "path": path})).collect();
        let block = json!({"citations": citations});
        let block = if pretty { format!("{block:#}") } else { block.to_string() };
        let reply = format!("{before}\n```json\n{block}\n{}", if closed { "```" } else { "" });
        let parsed = parse(&if crlf { reply.replace('\n', "\r\n") } else { reply });
        prop_assert_eq!(parsed.state, ReplyState::Present);
        prop_assert_eq!(parsed.citations.into_iter().map(|c| c.path).collect::<Vec<_>>(), paths);
    }

    #[test]
    fn a_block_cut_short_cites_nothing(before in NOISE, length in 12..BLOCK.len()) {
        let parsed = parse(&format!("{before}\n```json\n{}", &BLOCK[..length]));
        prop_assert_eq!((parsed.state, parsed.citations.len()), (ReplyState::Malformed, 0));
    }
}
