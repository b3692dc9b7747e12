//! A kernel's page: a card for each part of its profile, or two side by side when runs are compared.

mod heat;
mod histogram;
mod memory;
mod overview;
mod roofline;
mod sections;
mod source;

use std::io;

use rcap_analyze_core::text;

use super::card::{self, Body, Card, Group};
use super::data::{KernelData, Side};
use super::metrics;
pub(super) use heat::Heat;
pub(super) use source::without_launches;

/// The parts of a kernel after this many have their findings alone.
const MOST_PARTS: usize = 6;

/// Makes one kind of card for a kernel, unless too little was recorded.
type Make<'a> = &'a dyn Fn(KernelData) -> io::Result<Option<Card>>;

/// The markup of a kernel's cards.
pub(super) fn cards(sides: &[Side]) -> io::Result<String> {
    let parts = match sides {
        [(_, Some(kernel))] if kernel.parts.len() > 1 => {
            let choice = |(at, part): (usize, KernelData)| {
                let side = [("", Some(part))];
                let markup = if at < MOST_PARTS { profile(&side)? } else { each_side(&side, &[&overview::findings])? };
                Ok((part_label(part), markup))
            };
            Group::Choice { choices: kernel.each_part().enumerate().map(choice).collect::<io::Result<_>>()? }
                .render()?
        }
        _ => profile(sides)?,
    };
    let all = || sides.iter().filter_map(|(_, kernel)| *kernel).map(|kernel| &kernel.group.durations);
    // The overview has the time of a lone launch.
    if all().all(|durations| durations.count() < 2) {
        return Ok(parts);
    }
    let bins = histogram::Bins::covering(all().flat_map(|durations| durations.value_counts()).map(|(ns, _)| ns));
    Ok(parts + &each_side(sides, &[&|kernel| histogram::card(kernel, bins)])?)
}

/// What follows those cards where there is room: the source view, heat maps, further sections and the list of metrics.
pub(super) fn extras(sides: &[Side], mut room: usize) -> io::Result<String> {
    let mut source = String::new();
    for &(side, kernel) in sides {
        let cards = kernel.map(|kernel| source::cards(kernel, room / 2 / sides.len())).transpose()?;
        source += &card::render_all(cards.into_iter().flatten().map(|card| Card { side, ..card }))?;
    }
    room = room.saturating_sub(source.len());
    let mut if_room = |markup: String| {
        let Some(left) = room.checked_sub(markup.len()) else { return String::new() };
        room = left;
        markup
    };
    let kernels = || sides.iter().filter_map(|(_, kernel)| *kernel);
    // Without a profile, the list is all that there is to read.
    let is_open = kernels().any(|kernel| kernel.report.metrics_were_named)
        || kernels().all(|kernel| kernel.profile().and_then(|profile| profile.breakdown.as_ref()).is_none());
    let markup = card::render_all(metrics::of_kernel(sides))?;
    let list = if_room(
        Group::Fold { title: "Metrics by name", caption: "as `ranalyze table` has them", is_open, markup }.render()?,
    );
    let further = if_room(sections::further(sides)?);
    let heat = each_side(sides, &[&|kernel| heat::card(kernel, room / sides.len(), sides.len() > 1)])?;
    Ok(source + &heat + &further + &list)
}

fn profile(sides: &[Side]) -> io::Result<String> {
    let is_alone = sides.len() == 1;
    let across = |card: io::Result<Option<Card>>| Ok(card?.map(|card| Card { wide: is_alone, ..card }));
    let opening: [Make; 5] = [
        &|kernel| across(overview::figures(kernel)),
        &|kernel| across(overview::losses(kernel)),
        &|kernel| across(overview::findings(kernel)),
        &|kernel| across(source::hottest(kernel)),
        &|kernel| across(sections::occupancy(kernel)),
    ];
    let charts: [Make; 3] = [&memory::card, &roofline::card, &sections::peaks];
    let sections = Group::Columns { markup: sections::main(sides)? }.render()?;
    Ok(each_side(sides, &opening)? + &sections + &each_side(sides, &charts)?)
}

/// Each kind of card for each side. Where only one side has a card, the other's says why it has none.
fn each_side(sides: &[Side], kinds: &[Make]) -> io::Result<String> {
    let mut all = Vec::new();
    for make in kinds {
        let cards = sides.iter().map(|(_, kernel)| kernel.map_or(Ok(None), make)).collect::<io::Result<Vec<_>>>()?;
        let Some((title, wide)) = cards.iter().flatten().map(|card| (card.title.clone(), card.wide)).next() else {
            continue;
        };
        for (card, &(side, kernel)) in cards.into_iter().zip(sides) {
            let why = if kernel.is_some() { "not known for this run" } else { "not launched in this run" };
            all.push(Card { side, wide, ..card.unwrap_or_else(|| Card::new(&title, why, Body::Nothing)) });
        }
    }
    card::render_all(all)
}

fn part_label(part: KernelData) -> String {
    let time = part.summary().and_then(|kernel| kernel.group.durations.total()).map(text::duration);
    let bound = part.summary().map(|kernel| kernel.verdict.bound.name().to_owned());
    [part.scope(), time, bound].into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

/// What the values of a profile are of, to follow a caption.
fn basis(kernel: KernelData) -> String {
    let launches = kernel
        .summary()
        .map_or(kernel.basis(), |summary| summary.basis().map_or(String::new(), |basis| format!(" · {basis}")));
    // Peaks rest on the GPU's recorded properties and clock, which may be wrong.
    let is_doubtful = kernel.report.summary.warnings.iter().any(|message| message.warning);
    launches + if is_doubtful { " · ⚠ see the warnings above" } else { "" }
}
