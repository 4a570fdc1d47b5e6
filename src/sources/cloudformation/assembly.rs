//! One side of a change: a template, or the stacks of a `cdk.out` folder, with their nested stacks.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::references::{self, MAX_REFERENCE_DEPTH};
use super::resource_type::NESTED_STACK;
use super::template::{Template, text_at, visit_strings};
use crate::aws_auth::arn::is_account;
use crate::text::shown;

/// These two bound the work, since one template can be nested any number of times.
const MAX_FILES: usize = 5_000;
const MAX_TOTAL_BYTES: usize = 256 << 20;

/// Gives the text of a file, or an error that names it.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Result<String>;

#[derive(Clone)]
pub struct Assembly {
    pub(super) roots: Vec<RootStack>,
    pub(super) form: Form,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Template,
    CdkOut,
}

/// A stack that is deployed on its own.
#[derive(Clone)]
pub struct RootStack {
    /// What pairs it with the same stack on the other side. It is empty for a lone template.
    pub key: String,
    pub name: Option<String>,
    pub account: Option<String>,
    pub region: Option<String>,
    /// CDK's path for each logical ID, for templates that were synthesized without path metadata.
    pub construct_paths: Rc<HashMap<String, Vec<String>>>,
    pub stack: Stack,
}

#[derive(Clone)]
pub struct Stack {
    pub template: Rc<Template>,
    /// The nested stacks whose templates were found, by logical ID.
    pub nested: BTreeMap<String, Stack>,
}

impl Stack {
    /// This stack's template, and those of all stacks below it.
    pub fn templates(&self) -> Vec<&Template> {
        let below = self.nested.values().flat_map(Stack::templates);
        std::iter::once(&*self.template).chain(below).collect()
    }
}

impl Assembly {
    /// One template. Its nested templates are looked for relative to `folder`.
    pub fn of_template(text: &str, folder: &Path, read_file: ReadFile) -> Result<Self> {
        let mut loader = Loader::new(read_file);
        let stack = loader.with_nested(Rc::new(read_template(text)?), folder)?;
        let root = RootStack {
            key: String::new(),
            name: None,
            account: None,
            region: None,
            construct_paths: Rc::default(),
            stack,
        };
        Ok(Self {
            roots: vec![root],
            form: Form::Template,
        })
    }

    /// Every stack of a `cdk.out` folder, including those of its stages.
    pub fn of_cdk_out(folder: &Path, read_file: ReadFile) -> Result<Self> {
        ensure!(
            Self::is_cdk_out(folder),
            "it is a folder with no manifest.json, so cdk synth did not write it"
        );
        let mut roots = Vec::new();
        Loader::new(read_file).add_stacks(folder, &mut roots)?;
        ensure!(
            !roots.is_empty(),
            "its manifest.json lists no stack; run cdk synth again"
        );
        Ok(Self {
            roots,
            form: Form::CdkOut,
        })
    }

    pub fn is_cdk_out(folder: &Path) -> bool {
        folder.join("manifest.json").is_file()
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.roots.iter().flat_map(|root| root.stack.templates())
    }
}

fn read_template(text: &str) -> Result<Template> {
    let template = Template::read(text)?;
    references::check(&template)?;
    Ok(template)
}

struct Loader<'a> {
    read_file: ReadFile<'a>,
    templates: HashMap<PathBuf, Rc<Template>>,
    /// The file behind each asset's key in S3, from the `*.assets.json` files.
    assets: HashMap<String, PathBuf>,
    /// The files that led to the current one.
    chain: Vec<PathBuf>,
    file_count: usize,
    total_bytes: usize,
}

impl<'a> Loader<'a> {
    fn new(read_file: ReadFile<'a>) -> Self {
        Self {
            read_file,
            templates: HashMap::new(),
            assets: HashMap::new(),
            chain: Vec::new(),
            file_count: 0,
            total_bytes: 0,
        }
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.file_count += 1;
        self.total_bytes += bytes;
        ensure!(
            self.file_count <= MAX_FILES && self.total_bytes <= MAX_TOTAL_BYTES,
            "its stacks are past the limit of {MAX_FILES} files or {} MiB in all",
            MAX_TOTAL_BYTES >> 20
        );
        Ok(())
    }

    /// Runs `read` on a file that another one names, unless that would go round in a circle.
    fn following<T>(
        &mut self,
        path: &Path,
        read: impl FnOnce(&mut Self, &Path) -> Result<T>,
    ) -> Result<T> {
        let name = || shown(&path.display().to_string());
        // A device or a pipe might never end.
        ensure!(path.is_file(), "it names {}, which is missing", name());
        let real_path = path.canonicalize().with_context(name)?;
        if self.chain.contains(&real_path) {
            bail!("its stacks form a circle: {} holds itself", name());
        }
        ensure!(
            self.chain.len() < MAX_REFERENCE_DEPTH,
            "its stacks are nested past the limit of {MAX_REFERENCE_DEPTH} deep"
        );
        self.chain.push(real_path);
        let result = read(self, path);
        self.chain.pop();
        result
    }

    fn json(&mut self, path: &Path) -> Result<Value> {
        self.following(path, Self::parse_json)
    }

    fn parse_json(&mut self, path: &Path) -> Result<Value> {
        let text = (self.read_file)(path)?;
        self.count(text.len())?;
        serde_json::from_str(&text)
            .with_context(|| format!("{} is not valid JSON", shown(&path.display().to_string())))
    }

    fn add_stacks(&mut self, folder: &Path, roots: &mut Vec<RootStack>) -> Result<()> {
        self.following(&folder.join("manifest.json"), |loader, path| {
            let manifest = loader.parse_json(path)?;
            let artifacts = manifest.get("artifacts").and_then(Value::as_object);
            let of_type = |wanted: &'static str| {
                let all = artifacts.into_iter().flatten();
                all.filter(move |(_, artifact)| text_at(artifact, "/type") == Some(wanted))
            };
            let file_of = |artifact: &Value, property: &str| {
                let file = text_at(artifact, &format!("/properties/{property}"));
                let file = file.with_context(|| format!("an artifact has no {property}"))?;
                anyhow::Ok(folder.join(file))
            };
            for (_, artifact) in of_type("cdk:asset-manifest") {
                loader.add_assets(&file_of(artifact, "file")?, folder)?;
            }
            for (id, artifact) in of_type("aws:cloudformation:stack") {
                let stack = loader.stack(&file_of(artifact, "templateFile")?)?;
                roots.push(loader.root(id, artifact, stack, folder)?);
            }
            for (_, artifact) in of_type("cdk:cloud-assembly") {
                loader.add_stacks(&file_of(artifact, "directoryName")?, roots)?;
            }
            Ok(())
        })
    }

    fn add_assets(&mut self, path: &Path, folder: &Path) -> Result<()> {
        // Without this file, a nested template is found by its metadata or counts as not seen.
        if !path.is_file() {
            return Ok(());
        }
        let assets = self.json(path)?;
        let files = assets.get("files").and_then(Value::as_object);
        for (hash, asset) in files.into_iter().flatten() {
            if let Some(source) = text_at(asset, "/source/path") {
                self.assets
                    .insert(format!("{hash}.json"), folder.join(source));
            }
        }
        Ok(())
    }

    fn root(
        &mut self,
        id: &str,
        artifact: &Value,
        stack: Stack,
        folder: &Path,
    ) -> Result<RootStack> {
        let environment = text_at(artifact, "/environment").unwrap_or_default();
        let environment = environment.trim_start_matches("aws://");
        let (account, region) = environment.split_once('/').unwrap_or_default();
        let is_region = !region.is_empty() && region != "unknown-region";

        let mut paths = HashMap::new();
        if let Some(metadata) = artifact.get("metadata") {
            add_construct_paths(metadata, &mut paths);
        }
        if let Some(file) = text_at(artifact, "/additionalMetadataFile")
            && folder.join(file).is_file()
        {
            add_construct_paths(&self.json(&folder.join(file))?, &mut paths);
        }
        let name = text_at(artifact, "/properties/stackName").unwrap_or(id);
        Ok(RootStack {
            key: name.to_owned(),
            name: Some(name.to_owned()),
            account: is_account(account).then(|| account.to_owned()),
            region: is_region.then(|| region.to_owned()),
            construct_paths: Rc::new(paths),
            stack,
        })
    }

    fn stack(&mut self, path: &Path) -> Result<Stack> {
        self.following(path, |loader, path| {
            let template = match loader.templates.get(path) {
                Some(template) => Rc::clone(template),
                None => {
                    let template = read_template(&(loader.read_file)(path)?)
                        .with_context(|| shown(&path.display().to_string()))?;
                    let template = Rc::new(template);
                    loader
                        .templates
                        .insert(path.to_owned(), Rc::clone(&template));
                    template
                }
            };
            loader.with_nested(template, path.parent().unwrap_or(path))
        })
    }

    fn with_nested(&mut self, template: Rc<Template>, folder: &Path) -> Result<Stack> {
        self.count(template.bytes)?;
        let mut nested = BTreeMap::new();
        for (id, resource) in template.section("Resources") {
            if text_at(resource, "/Type") == Some(NESTED_STACK)
                && let Some(path) = self.nested_template(resource, folder)
            {
                nested.insert(id.clone(), self.stack(&path)?);
            }
        }
        Ok(Stack { template, nested })
    }

    /// CDK says where the file is in two ways, and `aws cloudformation package` takes a local path.
    fn nested_template(&self, resource: &Value, folder: &Path) -> Option<PathBuf> {
        let url = resource.pointer("/Properties/TemplateURL")?;
        let mut candidates = Vec::new();
        visit_strings(url, &mut |text| {
            let object_key = text.rsplit('/').next().unwrap_or(text);
            candidates.extend(self.assets.get(object_key).cloned());
        });
        // Outside its cdk.out, a file of this name may be from another synth.
        if Assembly::is_cdk_out(folder)
            && let Some(path) = text_at(resource, "/Metadata/aws:asset:path")
        {
            candidates.push(folder.join(path));
        }
        if let Some(path) = url.as_str() {
            candidates.push(folder.join(path));
        }
        candidates.into_iter().find(|path| path.is_file())
    }
}

fn add_construct_paths(metadata: &Value, paths: &mut HashMap<String, Vec<String>>) {
    for (path, entries) in metadata.as_object().into_iter().flatten() {
        for entry in entries.as_array().into_iter().flatten() {
            if text_at(entry, "/type") == Some("aws:cdk:logicalId")
                && let Some(id) = text_at(entry, "/data")
            {
                let path = path.trim_start_matches('/').to_owned();
                paths.entry(id.to_owned()).or_default().push(path);
            }
        }
    }
}
