//! A real S3 server, SeaweedFS, which listens on loopback only and reports to nobody.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Child;

use oclbuild_tests::{Project, download, wait_until};

const HOST: &str = "127.0.0.1";
const KEY: (&str, &str) = ("test-key", "test-secret");
const SERVICES: [&str; 4] = ["master", "volume", "filer", "s3"];

/// A server with the bucket `kernels`.
pub struct Server {
    home: Project,
    /// For each of [`SERVICES`], those of HTTP and of gRPC.
    ports: [[u16; 2]; 4],
    process: Option<Child>,
}

impl Server {
    pub fn new() -> Self {
        let free = SERVICES.map(|_| [(); 2].map(|()| TcpListener::bind((HOST, 0)).unwrap()));
        let mut server = Self {
            home: Project::new(&[]),
            ports: free.map(|pair| pair.map(|it| it.local_addr().unwrap().port())),
            process: None,
        };
        server.start();
        server
    }

    pub fn start(&mut self) {
        let mut command = self.home.command(download("seaweedfs").join("bin/weed"));
        command
            .args([
                "-logtostderr",
                "server",
                "-s3",
                "-dir=.",
                "-master.telemetry=false",
            ])
            .args([format!("-ip={HOST}"), format!("-ip.bind={HOST}")])
            .args([
                "-s3.port.iceberg=0",
                "-master.peers=none",
                "-volume.minFreeSpace=0",
            ])
            .args(["-master.volumeSizeLimitMB=64", "-volume.max=32"])
            .args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"])
            .envs([
                ("AWS_ACCESS_KEY_ID", KEY.0),
                ("AWS_SECRET_ACCESS_KEY", KEY.1),
            ])
            .stderr(File::create(self.home.outside("log")).unwrap());
        for (service, [http, grpc]) in SERVICES.iter().zip(self.ports) {
            command.arg(format!("-{service}.port={http}"));
            command.arg(format!("-{service}.port.grpc={grpc}"));
        }
        self.process = Some(command.spawn().unwrap());
        wait_until("the server takes data", || {
            let exit = self.process.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(
                exit,
                None,
                "{:?}",
                fs::read_to_string(self.home.outside("log"))
            );
            TcpStream::connect((HOST, self.ports[3][0])).is_ok() && self.put("ready", &[0; 4096])
        });
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// Points `project` at this server. With an endpoint and a key, the client asks nobody else.
    pub fn serve(&self, project: &mut Project) {
        project
            .set(
                "AWS_ENDPOINT",
                format!("http://{HOST}:{}", self.ports[3][0]),
            )
            .set("AWS_ALLOW_HTTP", "true")
            .set("AWS_ACCESS_KEY_ID", KEY.0)
            .set("AWS_SECRET_ACCESS_KEY", KEY.1);
    }

    /// The size of the files that hold the bucket's data.
    pub fn stored_bytes(&self) -> u64 {
        let files = fs::read_dir(self.home.path("")).unwrap().flatten();
        let is_data = |name: &str| name.starts_with("kernels_") && name.ends_with(".dat");
        let volumes = files.filter(|it| is_data(&it.file_name().to_string_lossy()));
        volumes.map(|it| it.metadata().unwrap().len()).sum()
    }

    /// Writes an object behind the back of the S3 interface, and says whether that worked.
    pub fn put(&self, path: &str, body: &[u8]) -> bool {
        let head = format!(
            "PUT /buckets/kernels/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        let mut response = String::new();
        let exchange = TcpStream::connect((HOST, self.ports[2][0])).and_then(|mut stream| {
            stream.write_all(&[head.as_bytes(), body].concat())?;
            stream.read_to_string(&mut response)
        });
        exchange.is_ok() && response.starts_with("HTTP/1.0 20")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
