//! The flags of `import keda`.

use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A manifest file, a folder of them, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// The namespace of objects that name none [default: none is written]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Use Object metrics, which work while KEDA owns the external metrics API
    #[arg(long)]
    pub beside_keda: bool,
    /// Who takes a workload to zero. direct works on every cluster [default: hpa, unless only direct does as KEDA did]
    #[arg(long, value_enum, value_name = "MODE", ignore_case = true)]
    pub sleep: Option<Sleep>,
    /// Leave the HPAs out, to see the signals work while KEDA still scales
    #[arg(long)]
    pub without_hpa: bool,
    /// Where the Secrets of ClusterTriggerAuthentications are
    #[arg(long, value_name = "NAMESPACE", default_value = "keda")]
    pub keda_namespace: String,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    pub output: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Sleep {
    Hpa,
    Direct,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}
