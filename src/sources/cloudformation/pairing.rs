//! Lines up the stacks of the old and the new side, so that like is compared with like.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};

use super::assembly::{Assembly, Form, RootStack, Stack};
use super::resource_type::ResourceType;
use super::template::text_at;
use super::unknown::UniqueNames;
use crate::access::BeforeAfter;
use crate::text::{listed, shown};

/// Afterwards, one stack has the same key on both sides, and its nested stacks are seen on both
/// sides or on neither.
pub fn line_up(sides: &mut BeforeAfter<Assembly>) -> Result<()> {
    tell_namesakes_apart(sides);
    let BeforeAfter { before, after } = sides;
    match (before.form, after.form) {
        (Form::Template, Form::CdkOut) => place_in_app(before, after)?,
        (Form::CdkOut, Form::Template) => place_in_app(after, before)?,
        _ => {}
    }
    let mut old_roots: HashMap<String, &mut RootStack> = before
        .roots
        .iter_mut()
        .map(|root| (root.key.clone(), root))
        .collect();
    for new in &mut after.roots {
        if let Some(old) = old_roots.get_mut(&new.key) {
            // An app that takes its environment from the shell may have had it for only one synth.
            share(&mut old.account, &mut new.account);
            share(&mut old.region, &mut new.region);
            line_up_nested(&mut old.stack, &mut new.stack);
        }
    }
    Ok(())
}

fn share(old: &mut Option<String>, new: &mut Option<String>) {
    if old.is_none() {
        old.clone_from(new);
    } else if new.is_none() {
        new.clone_from(old);
    }
}

/// Stages often deploy one stack name to several accounts or regions.
fn tell_namesakes_apart(sides: &mut BeforeAfter<Assembly>) {
    let mut repeated = HashSet::new();
    for side in sides.iter() {
        let mut seen = HashSet::new();
        for root in &side.roots {
            if !seen.insert(&root.key) {
                repeated.insert(root.key.clone());
            }
        }
    }
    for side in [&mut sides.before, &mut sides.after] {
        let mut keys = UniqueNames::default();
        for root in &mut side.roots {
            if repeated.contains(&root.key) {
                let parts = [&root.name, &root.account, &root.region];
                let parts: Vec<&str> = parts.into_iter().filter_map(Option::as_deref).collect();
                root.key = keys.claim(&parts.join("."));
            }
        }
    }
}

/// Takes a lone template for one stack of the app, whose other stacks then stay as they are.
fn place_in_app(lone: &mut Assembly, app: &Assembly) -> Result<()> {
    let Some(template) = lone.roots.pop() else {
        return Ok(());
    };
    let shared_ids = |root: &&RootStack| {
        let ids = template.stack.template.section("Resources").keys();
        ids.filter(|id| root.stack.template.resource(id).is_some())
            .count()
    };
    let Some(same) = app.roots.iter().max_by_key(shared_ids) else {
        return Ok(());
    };
    let others = app.roots.iter().filter(|root| root.key != same.key);
    let left_out: Vec<&str> = others
        .clone()
        .filter(|root| has_eks_resources(&root.stack))
        .map(|root| root.key.as_str())
        .collect();
    if !left_out.is_empty() {
        bail!(
            "one template cannot be compared with a whole app: it seems to be the stack {}, and there \
             are EKS resources in {} too. Pass two cdk.out folders, or one stack's .template.json",
            shown(&same.key),
            listed(left_out, 5)
        );
    }
    lone.roots = others.cloned().collect();
    lone.roots.push(RootStack {
        stack: template.stack,
        ..same.clone()
    });
    Ok(())
}

fn has_eks_resources(stack: &Stack) -> bool {
    let templates = stack.templates().into_iter();
    let mut resources = templates.flat_map(|template| template.section("Resources").values());
    resources.any(|resource| {
        let type_name = text_at(resource, "/Type").unwrap_or_default();
        ResourceType::named(type_name).is_some_and(ResourceType::belongs_to_a_cluster)
    })
}

fn line_up_nested(old: &mut Stack, new: &mut Stack) {
    borrow_or_drop(old, new);
    borrow_or_drop(new, old);
    for (id, old_nested) in &mut old.nested {
        if let Some(new_nested) = new.nested.get_mut(id) {
            line_up_nested(old_nested, new_nested);
        }
    }
}

/// For the nested templates that only `seen` has. The same URL means the same template. With
/// another URL, its resources would all seem to be added or removed, so it counts as not seen.
fn borrow_or_drop(seen: &mut Stack, other: &mut Stack) {
    let template = &seen.template;
    seen.nested.retain(|id, nested| {
        let Some(counterpart) = other.template.resource(id) else {
            return true;
        };
        if other.nested.contains_key(id) {
            return true;
        }
        let url = "/Properties/TemplateURL";
        let is_same = template
            .resource(id)
            .is_some_and(|resource| resource.pointer(url) == counterpart.pointer(url));
        if is_same {
            other.nested.insert(id.clone(), nested.clone());
        }
        is_same
    });
}
