//! Times the scorer and the views on reports of 100,000 lanes, beside a bare JSON parse.

#[path = "../../trial/tests/trial/synthetic.rs"]
mod synthetic;

use std::{
    fs::{self, File},
    hint::black_box,
    io::{self, BufWriter, Read, Write},
    net::TcpStream,
    path::Path,
    time::{Duration, Instant},
};

use synthetic::{Does, GOLD};
use tokio::{net::TcpListener, runtime::Runtime};
use trial::{
    Digest, FailureKind, Kind,
    report::{Report, Writer},
};
use views::{Console, Document, Format, Rows, Run, Terminal};

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let [path, out] = ["report.json", "out"].map(|name| folder.path().join(name));
    let out = || BufWriter::new(File::create(&out).unwrap());
    for (kind, size) in
        [(Kind::Review, (5000, 10)), (Kind::Review, (50_000, 1)), (Kind::Implement, (5000, 10))]
    {
        let Report { header, lanes, .. } = report(kind, size);
        let write = time(|| {
            let mut writer = Writer::new(&header, File::create(&path).unwrap()).unwrap();
            lanes.into_iter().try_for_each(|lane| writer.lane(lane)).unwrap();
            writer.finish(&[]).unwrap()
        });
        let floor = time(|| {
            serde_json::from_slice::<serde_json::Value>(&fs::read(&path).unwrap()).unwrap()
        });
        let megabytes = fs::metadata(&path).unwrap().len() / 1_000_000;
        println!("{kind:?}, {size:?} changes and repeats, {megabytes} MB, parsed in {floor:.2?}");

        let open = || Run::open(&path).unwrap();
        let terminal = Terminal { width: Some(80), colour: false };
        for (name, took) in [
            ("write", write),
            ("score", time(|| views::open_report(&path).unwrap().write(out()).unwrap())),
            ("show", time(|| terminal.render(&Document::of_run(&open())))),
            ("export", time(|| views::export(&open(), Rows::Lanes, Format::Csv, out()).unwrap())),
        ] {
            println!("  {name:7}{took:>10.2?}{:6.2} × the parse", took.div_duration_f64(floor));
        }
        pages(&path).unwrap();
    }
}

/// Two arms with replies of about a kilobyte, and a few lanes errored or not run.
fn report(kind: Kind, size: (usize, u32)) -> Report {
    let mut report =
        synthetic::report(
            kind,
            &["control", "treatment"],
            size,
            |c, arm, repeat| match Digest::of(format!("{c} {arm} {repeat}")).0[0] {
                0 => Does::Fails(FailureKind::Timeout),
                1 => Does::Nothing,
                draw => Does::Finds(usize::from(draw) % (GOLD + 1)),
            },
        );
    let prose = "The change touches how uploads are retried.\n".repeat(17);
    report.lanes.iter_mut().for_each(|lane| lane.reply.insert_str(0, &prose));
    report
}

fn pages(report: &Path) -> io::Result<()> {
    let runtime = Runtime::new()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    let console = Console::of_runs(listener, vec![Run::open(report).unwrap()])?;
    let root = console.url().replace(&format!("http://{address}"), "");
    runtime.spawn(console.serve());
    for page in ["runs/0", "runs/0?q=part+1&sort=2&descending=true", "runs/0/changes/4000"] {
        let start = Instant::now();
        let mut stream = TcpStream::connect(address)?;
        write!(
            stream,
            "GET {root}{page} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        )?;
        let mut response = String::new();
        stream.read_to_string(&mut response)?;
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        println!("  page   {:>10.2?}{:6} kB  {page}", start.elapsed(), response.len() / 1000);
    }
    Ok(())
}

fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    black_box(work());
    start.elapsed()
}
