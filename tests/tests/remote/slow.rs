//! A server on loopback that is slow or silent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use oclbuild_core::model::Provenance;
use oclbuild_tests::Project;

/// A machine with one binary, whose store gives each request's first line to `answer`.
fn served_by(answer: impl Fn(&str, &TcpStream) + Clone + Send + 'static) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut project = Project::new(&[]);
    project
        .set(
            "AWS_ENDPOINT",
            format!("http://{}", listener.local_addr().unwrap()),
        )
        .set("AWS_ALLOW_HTTP", "true")
        .set("AWS_ACCESS_KEY_ID", "key")
        .set("AWS_SECRET_ACCESS_KEY", "secret")
        .set("AWS_READ_TIMEOUT", "300ms");
    super::fill(&project, 0..1, super::OTHER_DEVICE, Provenance::Shippable);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || {
                let (mut reader, mut line) = (BufReader::new(&stream), String::new());
                reader.read_line(&mut line).unwrap();
                answer(&line, &stream);
                let _ = reader.read_to_end(&mut Vec::new());
            });
        }
    });
    project
}

#[test]
fn a_silent_server_is_tried_six_times() {
    let (sender, requests) = mpsc::channel();
    let project = served_by(move |_, _| sender.send(()).unwrap());
    project.cli("cache push s3://kernels").exits(6);
    assert_eq!(requests.try_iter().count(), 6);
}

#[test]
fn an_upload_may_outlast_the_limit_on_silence() {
    let project = served_by(|line, mut stream| {
        if line.starts_with("PUT") {
            thread::sleep(Duration::from_secs(1));
        }
        let head = "HTTP/1.1 200 OK\r\nETag: 1\r\nConnection: close\r\nContent-Length: 19";
        let _ = write!(stream, "{head}\r\n\r\n<ListBucketResult/>");
    });
    project.cli("cache push s3://kernels").succeeds();
}
