//! The little of HTTP/1.1 that a proxy reads: heads, and where a request's body ends.

use std::io::{self, BufRead, Read, Write};

use crate::host::Place;

const MOST_HEAD_BYTES: u64 = 64 << 10;
const MOST_HEADERS: usize = 128;

/// Headers that are meant for the next hop alone.
const HOP_HEADERS: [&str; 5] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];

pub(super) struct Request {
    pub place: Place,
    /// None for `CONNECT`.
    pub plain: Option<Plain>,
}

/// A request for an `http://` URL.
pub(super) struct Plain {
    pub method: String,
    pub path: String,
    /// The lines to pass on, `Host` among them.
    pub headers: Vec<u8>,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub(super) enum Body {
    Length(u64),
    Chunked,
}

impl Request {
    pub fn parse(head: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(head).ok().filter(httparse::Status::is_complete)?;
        let (method, target) = (request.method?, request.path?);
        if method == "CONNECT" {
            return Some(Self { place: Place::parse(target, 443)?, plain: None });
        }
        // `TRACE` would echo the credentials of the operator's proxy.
        let rest =
            target.strip_prefix("http://").filter(|_| !method.eq_ignore_ascii_case("TRACE"))?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let place = Place::parse(authority, 80)?;
        let values = |name: &str| -> Vec<_> {
            request
                .headers
                .iter()
                .filter(|header| header.name.eq_ignore_ascii_case(name))
                .map(|header| header.value)
                .collect()
        };
        // Anything less plain could be framed otherwise by the next hop, and hide a second request.
        let body = match (&values("content-length")[..], &values("transfer-encoding")[..]) {
            ([], []) => Body::Length(0),
            ([length], []) if length.iter().all(u8::is_ascii_digit) => {
                Body::Length(str::from_utf8(length).ok()?.parse().ok()?)
            }
            ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => Body::Chunked,
            _ => return None,
        };
        let host = if place.port == 80 { place.host.to_string() } else { place.to_string() };
        let others =
            request.headers.iter().filter(|header| !header.name.eq_ignore_ascii_case("host"));
        let headers = [format!("Host: {host}\r\n").into_bytes(), onward(others)].concat();
        let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
        Some(Self { place, plain: Some(Plain { method: method.to_owned(), path, headers, body }) })
    }
}

impl Body {
    /// Copies this body, and nothing after it.
    pub fn copy(self, from: &mut impl BufRead, to: &mut impl Write) -> io::Result<()> {
        let mut copy = |from: &mut dyn Read, prefix: &str, length| {
            to.write_all(prefix.as_bytes())?;
            let whole = io::copy(&mut from.take(length), to)? == length;
            if whole { Ok(()) } else { Err(io::Error::from(io::ErrorKind::UnexpectedEof)) }
        };
        if let Self::Length(length) = self {
            return copy(from, "", length);
        }
        let mut after_previous = "";
        loop {
            let Ok(httparse::Status::Complete((_, size))) =
                httparse::parse_chunk_size(&line(from)?)
            else {
                return Err(io::ErrorKind::InvalidData.into());
            };
            copy(from, &format!("{after_previous}{size:x}\r\n"), size)?;
            if size == 0 {
                return to.write_all(b"\r\n");
            }
            line(from)?;
            after_previous = "\r\n";
        }
    }
}

/// A response's status, and its head as the lane gets it.
pub(super) fn response(from: &mut impl BufRead) -> io::Result<(u16, Vec<u8>)> {
    let head = head(from)?;
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head).map_err(io::Error::other)?;
    let status = response.code.ok_or(io::ErrorKind::InvalidData)?;
    let first = format!("HTTP/1.1 {status} {}\r\n", response.reason.unwrap_or_default());
    let last = if status < 200 { "\r\n" } else { "Connection: close\r\n\r\n" };
    Ok((status, [first.as_bytes(), &onward(response.headers.iter()), last.as_bytes()].concat()))
}

/// Reads up to and including an empty line.
pub(super) fn head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut from = from.take(MOST_HEAD_BYTES);
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        head.extend(line(&mut from)?);
    }
    Ok(head)
}

fn line(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    from.take(MOST_HEAD_BYTES).read_until(b'\n', &mut line)?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn onward<'a>(headers: impl Iterator<Item = &'a httparse::Header<'a>>) -> Vec<u8> {
    let kept = headers
        .filter(|header| !HOP_HEADERS.iter().any(|name| header.name.eq_ignore_ascii_case(name)));
    kept.flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"].concat())
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_request_with_unclear_framing_or_host_is_refused() {
        for head in [
            "POST http://a/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
            "POST http://a/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
            "POST http://a/ HTTP/1.1\r\nContent-Length: +1",
            "TRACE http://a/ HTTP/1.1",
            "GET http://a@b/ HTTP/1.1",
            "GET / HTTP/1.1\r\nHost: a",
        ] {
            assert!(Request::parse(format!("{head}\r\n\r\n").as_bytes()).is_none(), "{head}");
        }
    }

    proptest! {
        #[test]
        fn a_chunked_body_is_copied_without_what_follows(
            chunks in prop::collection::vec("[a0\r\n]{1,40}", 0..5),
            after in "[a0\r\n]{0,9}",
        ) {
            let framed: Vec<_> = chunks.iter().map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len())).collect();
            let body = framed.concat() + "0\r\n\r\n";
            let mut copied = Vec::new();
            Body::Chunked.copy(&mut format!("{body}{after}").as_bytes(), &mut copied).unwrap();
            prop_assert_eq!(copied, body.into_bytes());
        }
    }
}
