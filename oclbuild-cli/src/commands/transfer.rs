//! `oclbuild cache push` and `pull`. Each entry moves whole, so either can be stopped and repeated.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use futures_util::{StreamExt, stream};
use oclbuild::stages::Jobs;
use oclbuild_core::Environment;
use oclbuild_core::cache::{Cache, FileType};
use oclbuild_core::format::entry;
use oclbuild_core::model::Digest;
use serde_json::json;

use crate::answer::{Answer, Failure, Result, Status};
use crate::machine::{Choice, Machine};
use crate::store::{Download, Name, Object, Store};
use crate::terminal::{self, count, size};

#[derive(clap::Args)]
struct Remote {
    /// s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH, or a folder
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    url: String,
    /// How many transfers to run at once
    #[arg(short, long, value_name = "N", default_value = "16")]
    jobs: NonZeroUsize,
}

#[derive(clap::Args)]
pub struct Push {
    #[command(flatten)]
    remote: Remote,
    /// Read back the objects that are already there, and replace the damaged ones
    #[arg(long)]
    repair: bool,
}

#[derive(clap::Args)]
pub struct Pull {
    #[command(flatten)]
    remote: Remote,
    /// Take the binaries of every device, and open no driver
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    choice: Choice,
}

/// What became of one entry.
enum Step {
    /// It was copied, and has this many bytes.
    Copied(u64),
    /// The other side already has it, or a better one.
    Present,
    /// It cannot be used, as this message says.
    Damaged(String),
    /// It would take the cache over its limit.
    NoRoom,
    /// It was deleted after it was listed.
    Gone,
}

/// The name of the sound binary that the cache has for `key`, and its entry.
fn local(cache: &Cache, key: Digest) -> Option<(Name, Vec<u8>)> {
    let bytes = cache.export(FileType::Binary, &key).ok()?;
    Some((Name::of(key, &bytes).ok()?, bytes))
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(work);
    // After a failure, requests may still be waiting for a name server or a dead mount.
    runtime.shutdown_background();
    result
}

impl Remote {
    fn failure(&self, error: anyhow::Error) -> Failure {
        // The library's messages already repeat their causes.
        Status::Store.because(format!("cannot use the store {}: {error}", self.url))
    }

    fn open(&self, may_create: bool) -> Result<Store> {
        Store::open(&self.url, may_create).map_err(|error| self.failure(error))
    }

    /// Runs `step` on each of `items` until one fails, and sums up.
    async fn transfer<T>(
        &self,
        verb: &'static str,
        items: &[T],
        step: impl AsyncFn(&T) -> Result<Step>,
    ) -> Answer {
        let bar = terminal::progress(verb, items.len());
        let steps = stream::iter(items).map(|it| step(it));
        let mut steps = steps.buffer_unordered(self.jobs.get());
        let mut answer = Answer::default();
        let ([mut copied, mut present, mut damaged, mut no_room], mut bytes) = ([0; 4], 0);
        while let Some(step) = steps.next().await {
            bar.inc(1);
            match step {
                Ok(Step::Copied(size)) => (copied, bytes) = (copied + 1, bytes + size),
                Ok(Step::Present) => present += 1,
                Ok(Step::NoRoom) => no_room += 1,
                Ok(Step::Gone) => {}
                Ok(Step::Damaged(message)) => {
                    damaged += 1;
                    answer.add_error(Status::File, &message);
                }
                Err(Failure {
                    status, message, ..
                }) => {
                    answer.add_error(status, &message);
                    break;
                }
            }
        }
        let (number, total) = (count(copied, "binary"), size(bytes));
        answer.text = format!("copied {number} ({total}); {present} already there\n");
        if no_room > 0 {
            answer.text +=
                &format!("left out {no_room} that OCLBUILD_CACHE_SIZE has no room for\n");
        }
        answer.json = json!({
            "copied": copied,
            "size": bytes,
            "present": present,
            "damaged": damaged,
            "no_room": no_room,
        });
        answer
    }
}

impl Push {
    pub fn run(&self, cache: &Cache) -> Result<Answer> {
        let (remote, store) = (&self.remote, self.remote.open(true)?);
        let failure = |error| remote.failure(error);
        let mut files = cache.files();
        files.retain(|it| it.file_type == FileType::Binary);
        block_on(async {
            let listed = store.list(None).await.map_err(failure)?;
            let listed: BTreeSet<_> = listed.iter().map(|it| it.name).collect();
            let answer = remote.transfer("Pushing", &files, async |file| {
                let Some((name, bytes)) = local(cache, file.key) else {
                    return Ok(Step::Gone);
                };
                // Names sort by provenance last, so this is the same binary or a better one.
                let same = |it: &&Name| (it.device, it.key) == (name.device, name.key);
                let is_present = match listed.range(name..).next().filter(same) {
                    Some(theirs) if self.repair => {
                        let download = store.get(theirs, entry::MAX_SIZE).await;
                        matches!(download.map_err(failure)?, Download::Sound(_))
                    }
                    theirs => theirs.is_some(),
                };
                if is_present {
                    return Ok(Step::Present);
                }
                store.put(&name, bytes).await.map_err(failure)?;
                Ok(Step::Copied(file.size))
            });
            Ok(answer.await)
        })
    }
}

impl Pull {
    pub fn run(&self, cache: &Cache, environment: &Environment) -> Result<Answer> {
        let (remote, store) = (&self.remote, self.remote.open(false)?);
        let failure = |error| remote.failure(error);
        let devices = match self.all {
            true => vec![None],
            false => {
                let machine = Machine::open(&self.choice, Jobs::new(None), environment)?;
                machine
                    .devices
                    .iter()
                    .map(|it| Some(it.device.digest))
                    .collect()
            }
        };
        block_on(async {
            let mut objects = Vec::new();
            for device in &devices {
                objects.extend(store.list(device.as_ref()).await.map_err(failure)?);
            }
            let wanted = choose(objects, cache.keep_size());
            let answer = remote.transfer("Pulling", &wanted, async |(object, fits)| {
                let name = &object.name;
                if local(cache, name.key)
                    .is_some_and(|(ours, _)| ours.provenance >= name.provenance)
                {
                    return Ok(Step::Present);
                } else if !fits {
                    return Ok(Step::NoRoom);
                }
                let most = object.size.min(entry::MAX_SIZE);
                match store.get(name, most).await.map_err(failure)? {
                    Download::Sound(bytes) => keep(cache, name, &bytes),
                    Download::Gone => Ok(Step::Gone),
                    Download::Damaged(cause) => Ok(Step::Damaged(format!(
                        "cannot use the object {}: {cause}. Delete it, or run `oclbuild cache push \
                         --repair` on a machine that has this binary",
                        store.path(name)
                    ))),
                }
            });
            Ok(answer.await)
        })
    }
}

/// The best object of each key, newest first, and whether it is within the first `room` bytes.
/// Taking more than the cache keeps would only evict what has just arrived.
fn choose(mut objects: Vec<Object>, mut room: u64) -> Vec<(Object, bool)> {
    objects.sort_by_key(|it| Reverse(it.name));
    objects.dedup_by_key(|it| (it.name.device, it.name.key));
    objects.sort_by_key(|it| Reverse(it.modified));
    let place = |object: Object| {
        let rest = room.checked_sub(object.size);
        room = rest.unwrap_or(room);
        (object, rest.is_some())
    };
    objects.into_iter().map(place).collect()
}

fn keep(cache: &Cache, name: &Name, bytes: &[u8]) -> Result<Step> {
    match cache.try_put(FileType::Binary, &name.key, &bytes[entry::HEADER..]) {
        Ok(()) => Ok(Step::Copied(bytes.len() as u64)),
        Err(error) => {
            let folder = cache.folder().display();
            Err(Status::File.because(format!("cannot write to the cache {folder}: {error}")))
        }
    }
}
