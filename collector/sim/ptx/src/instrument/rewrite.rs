//! Puts the probes into the text of a kernel and of the functions that it calls.

use rustc_hash::FxHashMap;
use trace_formats::Site;
use trace_formats::buffer::Layout;

use super::code::{compute, emit};
use super::manifest::Tables;
use super::probe::{ProbePlan, Prober};
use super::prologue::LaunchShape;
use crate::syntax::{Ast, Function, Statement, StatementKind};

/// The variable through which called functions find the buffer.
const SHARED_BUFFER: &str = "trace_analyze_buffer_address";

/// Text to insert, by byte offset. Pieces with one offset go in as they were added.
pub(super) type Insertions = Vec<(usize, String)>;

pub(super) struct Rewriter<'p, 'k> {
    pub plan: &'p ProbePlan<'k>,
    pub shape: LaunchShape,
    pub layout: Layout,
    /// The indices of the listing's instructions, by where they start.
    pub indices: FxHashMap<usize, usize>,
    pub tables: Tables<'k>,
    pub insertions: Insertions,
}

/// Where a kernel finds its buffer.
#[derive(Clone, Copy)]
struct BufferSource<'a> {
    parameter: &'a str,
    /// Functions that it calls record too, so it must leave the address where they can read it.
    has_callees: bool,
}

/// Where the first statement of a function stands, or else its closing brace.
fn body_start(function: &Function) -> usize {
    function
        .body
        .iter()
        .flatten()
        .next()
        .map_or(function.span.end - 1, |statement| statement.span.start)
}

impl Rewriter<'_, '_> {
    pub fn rewrite(&mut self, ast: &Ast, entry: &Function, parameter: &str) {
        let mut has_callees = false;
        for function in ast.functions.iter().filter(|function| !function.is_entry) {
            has_callees |= self.rewrite_function(function, None);
        }
        self.rewrite_function(entry, Some(BufferSource { parameter, has_callees }));
        if !has_callees {
            return;
        }
        self.insertions
            .push((ast.directives_end, format!(".global .align 8 .u64 {SHARED_BUFFER};\n")));
        // Other kernels may call the same functions, and have no buffer.
        let others = ast
            .functions
            .iter()
            .filter(|other| other.is_entry && other.body.is_some() && other.name != entry.name);
        self.insertions.extend(
            others.map(|other| {
                (body_start(other), format!("st.global.u64 [{SHARED_BUFFER}], 0;\n\t"))
            }),
        );
    }

    /// Probes a function, or with its buffer's `source` the kernel. Returns whether anything was
    /// added.
    fn rewrite_function(&mut self, function: &Function, source: Option<BufferSource>) -> bool {
        let mut prober = Prober::new(self.plan, &mut self.tables, self.layout);
        let mut probes = Insertions::new();
        walk(function.body.as_deref().unwrap_or_default(), &mut |statement| {
            if let (StatementKind::Instruction(instruction), Some(&index)) =
                (&statement.kind, self.indices.get(&statement.span.start))
            {
                let [before, after] = prober.probe(instruction, index, function);
                probes.extend((!before.is_empty()).then_some((statement.span.start, before)));
                probes.extend(
                    (!after.is_empty()).then(|| (statement.span.end, format!("\n\t{after}"))),
                );
            }
        });
        if probes.is_empty() && source.is_none() {
            return false;
        }
        if let Some(source) = source {
            let end = prober.tables.add_site(Site::new("the end of the kernel"));
            prober.ring.when(prober.ring.is_on, |ring| ring.exit(end));
            probes.push((function.span.end - 1, prober.ring.code.take()));
            start_kernel(&mut prober, &self.shape, source);
        } else {
            let buffer =
                compute!(prober.ring.code, Wide, "ld.global.u64", format!("[{SHARED_BUFFER}]"));
            prober.ring.find(buffer, &self.shape);
        }
        prober.clear_carried();
        self.insertions.push((
            body_start(function),
            prober.ring.code.declarations() + &prober.ring.code.take(),
        ));
        self.insertions.extend(probes);
        true
    }
}

fn start_kernel(prober: &mut Prober, shape: &LaunchShape, source: BufferSource) {
    let BufferSource { parameter, has_callees } = source;
    let threads = shape.threads;
    let ctas = prober.ring.layout.domains;
    let misfit = format!(
        "the kernel was instrumented for blocks of {threads} threads in clusters of {ctas}, \
         and launched otherwise"
    );
    let [start, misfit] =
        ["the start of the kernel", &misfit].map(|text| prober.tables.add_site(Site::new(text)));
    let code = &mut prober.ring.code;
    let generic = compute!(code, Wide, "ld.param.u64", format!("[{parameter}]"));
    let buffer = compute!(code, Wide, "cvta.to.global.u64", generic);
    if has_callees {
        emit!(code, "st.global.u64 [{SHARED_BUFFER}], {buffer}");
    }
    let position = prober.ring.find(buffer, shape);
    prober.ring.start(buffer, &position, start, misfit);
}

fn walk<'s, 'a>(statements: &'s [Statement<'a>], visit: &mut impl FnMut(&'s Statement<'a>)) {
    for statement in statements {
        match &statement.kind {
            StatementKind::Block(inner) => walk(inner, visit),
            _ => visit(statement),
        }
    }
}

pub(super) fn splice(text: &str, mut insertions: Insertions) -> String {
    insertions.sort_by_key(|&(at, _)| at);
    let mut whole = String::new();
    let mut copied = 0;
    for (at, piece) in insertions {
        whole.extend([&text[copied..at], &piece]);
        copied = at;
    }
    whole + &text[copied..]
}
