//! A shared store of cache entries: a bucket or a folder.
//!
//! ```text
//! URL/v2/DEVICE/KEY.PROVENANCE      a cache entry, byte for byte
//! ```
//!
//! The device's digest is a folder, so that a machine lists only what fits it. The provenance is in the
//! name, so that a better binary can follow a worse one without anything being read or replaced.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use oclbuild_core::format::codec::{self, FormatError};
use oclbuild_core::format::entry;
use oclbuild_core::model::Digest;
use oclbuild_core::model::Provenance;
use reqwest::Url;

const LAYOUT: &str = "v2";
/// How long a server may be silent during a listing or a download.
const SILENCE: &str = "30s";
/// How long one request may take. The library's 30 s are too few for a large entry on a slow link.
const WHOLE_REQUEST: &str = "1h";
const ENDINGS: [(Provenance, &str); 3] = [
    (Provenance::Fetched, "fetched"),
    (Provenance::Warmed, "warmed"),
    (Provenance::Shippable, "shippable"),
];

/// Which binary an object holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub device: Digest,
    pub key: Digest,
    pub provenance: Provenance,
}

impl Name {
    /// The name of the cache entry `bytes`, if that is whole and belongs to `key`.
    pub fn of(key: Digest, bytes: &[u8]) -> Result<Self, FormatError> {
        let stored = entry::decode(entry::payload(bytes, &key)?)?;
        Ok(Self {
            device: stored.info.target,
            key,
            provenance: stored.info.provenance,
        })
    }

    fn parse(path: &Path) -> Option<Self> {
        let mut parts = path.as_ref().rsplit('/');
        let (key, ending) = parts.next()?.split_once('.')?;
        Some(Self {
            key: Digest::from_hex(key)?,
            provenance: ENDINGS.iter().find(|it| it.1 == ending)?.0,
            device: Digest::from_hex(parts.next()?)?,
        })
    }

    /// Checks all that can be checked without a driver.
    fn verify(&self, bytes: &[u8]) -> Result<(), FormatError> {
        if Self::of(self.key, bytes)? != *self {
            return Err(FormatError::Damaged("it is stored under another's name"));
        }
        codec::decompress(&entry::decode(&bytes[entry::HEADER..])?.compressed).map(drop)
    }
}

/// An object, as a listing shows it.
pub struct Object {
    pub name: Name,
    pub size: u64,
    pub modified: SystemTime,
}

/// What a download brought.
pub enum Download {
    Sound(Vec<u8>),
    Damaged(FormatError),
    /// The object was deleted after it was listed.
    Gone,
}

pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// The same store. Its client has no limit on silence, since a server says nothing until an
    /// upload is complete.
    uploads: Arc<dyn ObjectStore>,
    root: Path,
}

impl Store {
    /// Opens the store at `location`, with the settings and credentials in its vendor's variables.
    pub fn open(location: &str, may_create: bool) -> Result<Self> {
        if !location.contains("://") {
            return Self::in_folder(location.as_ref(), may_create);
        }
        let url = Url::parse(location)?;
        // Only the count ends the retries, however long each try took.
        let retry = RetryConfig {
            max_retries: 5,
            retry_timeout: Duration::from_hours(6),
            ..RetryConfig::default()
        };
        #[allow(deprecated, reason = "it lacks only post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        macro_rules! open {
            ($builder:ty) => {{
                let mut builder = <$builder>::from_env().with_url(location).with_retry(retry);
                for (name, ours) in [("timeout", WHOLE_REQUEST), ("read_timeout", SILENCE)] {
                    let key = name.parse()?;
                    // A limit from the user's variables stands.
                    if builder.get_config_value(&key) == <$builder>::new().get_config_value(&key) {
                        builder = builder.with_config(key, ours);
                    }
                }
                let patient = builder
                    .clone()
                    .with_config("read_timeout".parse()?, WHOLE_REQUEST);
                [Arc::new(builder.build()?), Arc::new(patient.build()?)]
            }};
        }
        let [objects, uploads]: [Arc<dyn ObjectStore>; 2] = match url.scheme() {
            "s3" => open!(AmazonS3Builder),
            "gs" => open!(GoogleCloudStorageBuilder),
            "az" => open!(MicrosoftAzureBuilder),
            "file" => {
                let folder = url
                    .to_file_path()
                    .ok()
                    .context("it names no local folder")?;
                return Self::in_folder(&folder, may_create);
            }
            _ => bail!("a store is s3://, gs://, az://, file:// or the path of a folder"),
        };
        let root = Path::from_url_path(url.path())?.join(LAYOUT);
        Ok(Self {
            objects,
            uploads,
            root,
        })
    }

    fn in_folder(folder: &std::path::Path, may_create: bool) -> Result<Self> {
        if may_create {
            fs::create_dir_all(folder)?;
        }
        // The library would take a plain file for an empty store.
        fs::read_dir(folder)?;
        let objects = Arc::new(LocalFileSystem::new_with_prefix(folder)?);
        Ok(Self {
            uploads: objects.clone(),
            objects,
            root: LAYOUT.into(),
        })
    }

    /// Where an object is, within the bucket or folder.
    pub fn path(&self, name: &Name) -> Path {
        let file = format!("{}.{}", name.key, ENDINGS[name.provenance as usize].1);
        self.root.clone().join(name.device.to_string()).join(file)
    }

    /// The objects for one device, or for all. Whatever else lies there is left out.
    pub async fn list(&self, device: Option<&Digest>) -> Result<Vec<Object>> {
        let root = self.root.clone();
        let folder = device.map_or(root.clone(), |it| root.join(it.to_string()));
        let ours = async |meta: ObjectMeta| {
            let name = Name::parse(&meta.location).filter(|it| self.path(it) == meta.location);
            Ok(name.map(|name| Object {
                name,
                size: meta.size,
                modified: meta.last_modified.into(),
            }))
        };
        let listing = self.objects.list(Some(&folder)).try_filter_map(ours);
        Ok(listing.try_collect().await?)
    }

    /// Downloads and verifies an object, giving up on it after `most` bytes.
    pub async fn get(&self, name: &Name, most: u64) -> Result<Download> {
        let mut chunks = match self.objects.get(&self.path(name)).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(Download::Gone),
            response => response?.into_stream(),
        };
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.try_next().await? {
            if (bytes.len() + chunk.len()) as u64 > most {
                return Ok(Download::Damaged(FormatError::TooLarge));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(name
            .verify(&bytes)
            .map_or_else(Download::Damaged, |()| Download::Sound(bytes)))
    }

    /// Uploads an object, which appears whole or not at all.
    pub async fn put(&self, name: &Name, bytes: Vec<u8>) -> Result<()> {
        self.uploads.put(&self.path(name), bytes.into()).await?;
        Ok(())
    }
}
