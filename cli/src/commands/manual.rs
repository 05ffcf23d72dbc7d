//! What warren says about itself: schemas, completions and man pages.

use super::{json, unprintable};
use crate::args::{Arguments, SchemaOf};
use crate::{Exit, Result, files};
use clap::CommandFactory;
use schemars::schema_for;
use warren_model::formats::machine_file::MachineFile;
use warren_model::workload::WorkloadFile;
use warren_model::{InputError, Plan};

fn answer(bytes: &[u8]) -> Result<Exit> {
    files::print(&String::from_utf8_lossy(bytes)).map(|()| Exit::Answered)
}

pub fn schema(file: SchemaOf) -> Result<Exit> {
    let schema = match file {
        SchemaOf::Plan => schema_for!(Plan),
        SchemaOf::Machine => schema_for!(MachineFile),
        SchemaOf::Workload => schema_for!(WorkloadFile),
    };
    answer(json(&schema)?.as_bytes())
}

pub fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "warren", &mut script);
    answer(&script)
}

pub fn man(name: Option<&str>) -> Result<Exit> {
    let mut warren = Arguments::command();
    warren.build();
    let command = name.map_or(Some(&warren), |name| warren.find_subcommand(name));
    let command = command.ok_or_else(|| {
        InputError::new(
            format!("warren has no command {}", name.unwrap_or_default()),
            "`warren --help` lists them",
        )
    })?;
    let mut page = Vec::new();
    clap_mangen::Man::new(command.clone())
        .render(&mut page)
        .map_err(unprintable)?;
    answer(&page)
}
