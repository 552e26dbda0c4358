//! An entry of `suites:`, first as an outline and then resolved for one target and variant.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_with::serde_as;
use serde_yaml::{Mapping, Value};

use super::limits::TimeoutSettings;
use super::newer::has_newer_settings;
use super::vars::Scope;
use super::yaml::{Document, Place};
use super::{JobError, Timeouts, Vars, targets};
use crate::boolean::Boolean;
use crate::id::check_name;
use crate::suite::{
    Kind, Part, Requirement, SettingError, catch2, command, conv, ctest, dbsync, gtest, pytest,
    spirv,
};
use crate::target::Target;

const OUTLINE_KEYS: [&str; 4] = ["name", "kind", "targets", "needs"];
const COMMON_KEYS: [&str; 6] =
    ["env", "timeouts", "variants", "require", "outputs", "retry_whole_shard"];
const MAX_VARIANTS: usize = 32;

/// What is true of a suite wherever it runs.
#[derive(Debug)]
pub struct Outline {
    pub name: String,
    /// The suite runs on the job's targets that overlap one of these.
    pub targets: Vec<Target>,
    pub needs: Vec<String>,
    kind: KindName,
    variant_vars: IndexMap<String, Vars>,
    settings: Value,
    pub(super) place: Place,
}

pub struct Suite {
    pub env: BTreeMap<String, String>,
    pub args: Vec<String>,
    pub timeouts: Timeouts,
    pub require: Vec<Requirement>,
    pub outputs: Vec<String>,
    pub retry_whole_shard: bool,
    pub parts: Vec<Part>,
    pub uses_build: bool,
    pub(super) has_newer_settings: bool,
}

impl Suite {
    pub fn kinds(&self) -> impl Iterator<Item = &dyn Kind> {
        self.parts.iter().map(|part| &*part.kind)
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum KindName {
    Catch2,
    Command,
    Conv,
    Ctest,
    Dbsync,
    Gtest,
    Pytest,
}

#[derive(Deserialize)]
struct OutlineSettings {
    name: String,
    kind: KindName,
    targets: Option<Vec<Value>>,
    #[serde(default)]
    needs: Vec<String>,
}

#[serde_as]
#[derive(Default, Deserialize)]
#[serde(default)]
struct CommonSettings {
    env: BTreeMap<String, String>,
    timeouts: TimeoutSettings,
    variants: IndexMap<String, Variant>,
    #[serde_as(as = "serde_with::OneOrMany<_>")]
    require: Vec<String>,
    outputs: Vec<String>,
    #[serde_as(as = "Boolean")]
    retry_whole_shard: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping of env, args and vars")]
struct Variant {
    env: BTreeMap<String, String>,
    args: Vec<String>,
    vars: Vars,
}

impl Outline {
    pub(super) fn read(
        document: &Document,
        mut settings: Value,
        place: Place,
        scope: &mut Scope<'_>,
    ) -> Result<Outline, JobError> {
        if !settings.is_mapping() {
            return Err(document.error(&place, "a suite is a mapping with a name and a kind"));
        }
        let mut outline = take(&mut settings, &OUTLINE_KEYS);
        scope.expand(&mut outline, &place, document)?;
        let outline: OutlineSettings = document
            .read(outline, &place, &[])
            .map_err(|error| misspelt_outline_key(document, &settings, &place).unwrap_or(error))?;
        check_name("suite name", &outline.name)
            .map_err(|why| document.error(&place.join("name"), why))?;

        let entries = targets::read(document, outline.targets, &place.join("targets"))?;
        if entries
            .iter()
            .any(|entry| !entry.required || !entry.build.is_empty() || !entry.vars.is_empty())
        {
            let message =
                "required, build and vars belong to the job's targets, which a suite only narrows";
            return Err(document.error(&place.join("targets"), message));
        }

        let variants_place = place.join("variants");
        let variants: IndexMap<String, Variant> =
            document.read(settings["variants"].clone(), &variants_place, &[])?;
        if variants.len() > MAX_VARIANTS {
            return Err(
                document.error(&variants_place, format!("at most {MAX_VARIANTS} are allowed"))
            );
        }
        for name in variants.keys() {
            check_name("variant name", name)
                .map_err(|why| document.error(&variants_place.join(name), why))?;
        }
        Ok(Outline {
            name: outline.name,
            targets: entries.into_iter().map(|entry| entry.target).collect(),
            needs: outline.needs,
            kind: outline.kind,
            variant_vars: variants
                .into_iter()
                .map(|(name, variant)| (name, variant.vars))
                .collect(),
            settings,
            place,
        })
    }

    /// A suite without variants has the one variant `None`.
    pub fn variants(&self) -> impl Iterator<Item = Option<&str>> {
        let plain = self.variant_vars.is_empty().then_some(None);
        self.variant_vars.keys().map(|name| Some(name.as_str())).chain(plain)
    }

    pub fn applies_to(&self, target: &Target) -> bool {
        self.targets.iter().any(|own| own.overlaps(target))
    }

    pub(super) fn vars_of(&self, variant: Option<&str>) -> Vars {
        variant.and_then(|name| self.variant_vars.get(name)).cloned().unwrap_or_default()
    }

    pub(super) fn resolve<'a>(
        &self,
        document: &Document,
        variant: Option<&str>,
        scope_of: impl Fn(Option<&str>) -> Scope<'a>,
        job_timeouts: Timeouts,
    ) -> Result<Suite, JobError> {
        let (mut settings, mut scope) = (self.settings.clone(), scope_of(variant));
        if let Some(Value::Mapping(variants)) = settings.get_mut("variants") {
            variants.retain(|name, _| name.as_str() == variant);
        }
        scope.expand(&mut settings, &self.place, document)?;
        let has_newer_settings = has_newer_settings(&settings)
            || matches!(self.kind, KindName::Catch2 | KindName::Ctest | KindName::Pytest);
        let mut common: CommonSettings =
            document.read(take(&mut settings, &COMMON_KEYS), &self.place, &[])?;
        let refuse = |key, message: &str| Err(document.error(&self.place.join(key), message));
        if common.timeouts.run.is_some() {
            return refuse("timeouts", "only the job can set `run`");
        }
        let variant = common.variants.pop().map(|(_, variant)| variant).unwrap_or_default();
        common.env.extend(variant.env);
        if common.env.keys().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            return refuse("env", "a variable's name cannot be empty or hold `=`");
        }
        if common.outputs.iter().any(|glob| {
            glob.starts_with('/') || glob.contains("..") || globset::Glob::new(glob).is_err()
        }) {
            return refuse("outputs", "each must be a valid glob inside the working directory");
        }
        let mut require: Vec<Requirement> =
            document.read(Value::from(common.require), &self.place.join("require"), &[])?;
        // Beside a variant that forces SPIR-V, one that does not is the native side.
        if require.contains(&Requirement::Spirv)
            && !spirv::is_forced_by(common.env.get(spirv::FORCE))
            && self.variants().any(|other| self.forces_spirv(document, other, scope_of(other)))
        {
            require.retain(|requirement| *requirement != Requirement::Spirv);
        }
        let parts = match self.kind {
            KindName::Command => self.parts(document, settings, command::Settings::into_parts),
            KindName::Conv => self.parts(document, settings, conv::Settings::into_parts),
            KindName::Dbsync => self.parts(document, settings, dbsync::Settings::into_parts),
            KindName::Gtest => self.parts(document, settings, |settings: gtest::Settings| {
                settings.into_parts(ctest::of_googletest)
            }),
            KindName::Catch2 => self.parts(document, settings, catch2::Settings::into_parts),
            KindName::Ctest => self.parts(document, settings, ctest::Settings::into_parts),
            KindName::Pytest => self.parts(document, settings, pytest::Settings::into_parts),
        }?;
        Ok(Suite {
            env: common.env,
            args: variant.args,
            timeouts: common.timeouts.over(job_timeouts),
            require,
            outputs: common.outputs,
            retry_whole_shard: common.retry_whole_shard,
            parts,
            uses_build: scope.uses_build,
            has_newer_settings,
        })
    }

    fn forces_spirv(&self, document: &Document, variant: Option<&str>, mut scope: Scope) -> bool {
        let layers = variant.map(|name| &self.settings["variants"][name]).into_iter();
        let mut values = layers.chain([&self.settings]).map(|layer| &layer["env"][spirv::FORCE]);
        let mut value = values.find(|value| !value.is_null()).cloned().unwrap_or_default();
        scope.expand(&mut value, &self.place, document).is_ok()
            && spirv::is_forced_by(value.as_str())
    }

    fn parts<S: DeserializeOwned>(
        &self,
        document: &Document,
        settings: Value,
        into_parts: fn(S) -> Result<Vec<Part>, SettingError>,
    ) -> Result<Vec<Part>, JobError> {
        let siblings = [OUTLINE_KEYS.as_slice(), &COMMON_KEYS].concat();
        into_parts(document.read(settings, &self.place, &siblings)?)
            .map_err(|error| document.error(&self.place.join(error.key), error))
    }
}

/// Moves these keys into a mapping of their own.
fn take(settings: &mut Value, keys: &[&str]) -> Value {
    let entries = keys.iter().filter_map(|&key| settings.as_mapping_mut()?.shift_remove_entry(key));
    Value::Mapping(entries.collect::<Mapping>())
}

/// "Missing key `kind`" is no help to someone who wrote `knid`.
fn misspelt_outline_key(document: &Document, rest: &Value, place: &Place) -> Option<JobError> {
    rest.as_mapping()?.keys().filter_map(Value::as_str).find_map(|key| {
        let hint = crate::text::suggestion(key, ["name", "kind"]);
        (!hint.is_empty())
            .then(|| document.error(&place.join(key), format!("unknown key `{key}`{hint}")))
    })
}
