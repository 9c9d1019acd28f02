use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::Argument;

/// A program, and the kernels to take from it.
pub struct Wanted {
    /// The program's name.
    pub name: String,
    /// The kernels' names.
    pub kernels: Vec<String>,
}

/// What to load and launch. Its file has these lines:
///
/// ```text
/// FOLDER                  holds PROGRAM.cl and PROGRAM.bin
/// OPTIONS
/// KERNEL ARGUMENT...      the probe, if anything is launched
/// PROGRAM KERNEL...       one line for each program
/// ```
pub struct Job {
    folder: PathBuf,
    /// The compiler options.
    pub options: String,
    /// The kernel to launch.
    pub probe: String,
    /// Its arguments.
    pub arguments: Vec<Argument>,
    /// The programs to load.
    pub programs: Vec<Wanted>,
}

impl Job {
    /// The job that the first argument names.
    pub fn from_args() -> Result<Self> {
        let text = fs::read_to_string(env::args().nth(1).context("name a job file")?)?;
        let mut lines = text.lines();
        let mut line = || lines.next().context("the job file is cut short");
        let (folder, options, (probe, arguments)) = (line()?, line()?, words(line()?));
        let programs = lines.map(words);
        Ok(Self {
            folder: folder.into(),
            options: options.to_owned(),
            probe,
            arguments: (arguments.iter().map(|it| it.parse())).collect::<Result<_>>()?,
            programs: (programs.map(|(name, kernels)| Wanted { name, kernels })).collect(),
        })
    }

    /// The file of `program` with this ending.
    pub fn path(&self, program: &Wanted, ending: &str) -> PathBuf {
        self.folder.join(format!("{}.{ending}", program.name))
    }

    /// Each program's source.
    pub fn sources(&self) -> Result<Vec<String>> {
        let read = |program| Ok(fs::read_to_string(self.path(program, "cl"))?);
        self.programs.iter().map(read).collect()
    }

    /// Each program's binary.
    pub fn binaries(&self) -> Result<Vec<Vec<u8>>> {
        let read = |program| Ok(fs::read(self.path(program, "bin"))?);
        self.programs.iter().map(read).collect()
    }

    /// The place of the probe among the kernels of all programs.
    pub(crate) fn probe_index(&self) -> Result<usize> {
        let mut names = self.programs.iter().flat_map(|it| &it.kernels);
        let index = names.position(|name| *name == self.probe);
        index.context("no program has the probe")
    }
}

fn words(line: &str) -> (String, Vec<String>) {
    let mut words = line.split_whitespace().map(str::to_owned);
    (words.next().unwrap_or_default(), words.collect())
}
