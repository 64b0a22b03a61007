//! Which socket would accept a TCP connection to a local address.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// The inodes of the sockets that listen for `target`: those that match it most closely.
pub(super) fn listening_for(target: SocketAddr) -> Vec<u64> {
    let wanted = target.ip().to_canonical();
    let closeness = |address: SocketAddr| match address.ip().to_canonical() {
        _ if address.port() != target.port() => None,
        ip if ip == wanted => Some(2),
        ip if ip.is_unspecified() && ip.is_ipv4() == wanted.is_ipv4() => Some(1),
        ip => (ip.is_unspecified() && ip.is_ipv6()).then_some(0),
    };
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|table| File::open(table).ok());
    // After its heading, each table has the listening sockets first.
    let listeners = tables.flat_map(|table| {
        BufReader::new(table).lines().skip(1).map_while(|row| listener(&row.ok()?))
    });
    let matching: Vec<_> =
        listeners.filter_map(|(address, inode)| Some((closeness(address)?, inode))).collect();
    let closest = matching.iter().map(|&(closeness, _)| closeness).max();
    matching
        .into_iter()
        .filter(|&(closeness, _)| Some(closeness) == closest)
        .map(|(_, inode)| inode)
        .collect()
}

fn listener(row: &str) -> Option<(SocketAddr, u64)> {
    const LISTEN: &str = "0A";
    let [_, local, _, LISTEN, _, _, _, _, _, inode, ..] =
        row.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (words, port) = local.split_once(':')?;
    // An address is printed as 32-bit words, each in the machine's byte order.
    let word = |digits: &[u8]| {
        Some(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_ne_bytes())
    };
    let bytes = words.as_bytes().chunks(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = <[u8; 4]>::try_from(&*bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some((SocketAddr::new(ip.ok()?, u16::from_str_radix(port, 16).ok()?), inode.parse().ok()?))
}
