//! Vector clocks whose components are handed out during the replay.
//!
//! A clock may be shorter than the layout. A missing component reads as its parent, the one that it
//! was split from, so splitting a class of lanes need not visit the clocks that objects hold.

use super::stages::Staged;
use super::vector::raise_all;

/// An index into every clock of one replay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Component(pub u32);

/// What a component counts. Weak synchronisation carries only the lower kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ComponentKind {
    /// Operations executed. Even a relaxed signal carries this.
    Execution,
    /// Reads completed. A signal whose scope is too narrow still carries this: a read that has
    /// returned its value cannot be overtaken, and released pipeline stages rely on that.
    Reads,
    /// Writes completed, and every stage of any access to global memory.
    Writes,
}

/// The components that exist so far.
#[derive(Debug, Default)]
pub struct Layout {
    kinds: Vec<ComponentKind>,
    parents: Vec<Option<Component>>,
    /// Sorted by their components.
    staged: Vec<Staged>,
}

impl Layout {
    pub fn width(&self) -> usize {
        self.kinds.len()
    }

    /// A component that is 0 in every clock so far.
    pub fn add(&mut self, kind: ComponentKind) -> Component {
        self.kinds.push(kind);
        self.parents.push(None);
        Component(self.width() as u32 - 1)
    }

    /// A component that equals `parent` in every clock so far.
    pub fn split(&mut self, parent: Component) -> Component {
        self.kinds.push(self.kinds[parent.0 as usize]);
        self.parents.push(Some(parent));
        Component(self.width() as u32 - 1)
    }

    /// The categories of global accesses.
    pub fn staged(&self) -> &[Staged] {
        &self.staged
    }

    /// Gives the newest component its further stages.
    pub fn add_stages(&mut self, staged: Staged) {
        debug_assert_eq!(staged.complete.0 as usize + 1, self.width());
        for _ in 1..staged.staging.components() {
            self.add(ComponentKind::Writes);
        }
        self.staged.push(staged);
    }

    /// Splits a component, and its stages if it has any.
    pub fn split_with_stages(&mut self, parent: Component) -> Component {
        let complete = self.split(parent);
        if let Ok(index) = self.staged.binary_search_by_key(&parent.0, |it| it.complete.0) {
            let staged = Staged { complete, ..self.staged[index] };
            for stage in 1..staged.staging.components() {
                self.split(Component(parent.0 + stage));
            }
            self.staged.push(staged);
        }
        complete
    }
}

/// For each component, how much of it is known to have happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock(Vec<u32>);

impl Clock {
    /// A component of a clock that is known to be wide enough.
    #[inline]
    pub fn at(&self, component: Component) -> u32 {
        self.0[component.0 as usize]
    }

    /// A component of any clock.
    pub fn get(&self, layout: &Layout, mut component: Component) -> u32 {
        loop {
            if let Some(&value) = self.0.get(component.0 as usize) {
                return value;
            }
            let Some(parent) = layout.parents[component.0 as usize] else { return 0 };
            component = parent;
        }
    }

    /// How many operations of each of the first `agents` agents are known.
    #[inline]
    pub fn progress(&self, agents: usize) -> &[u32] {
        &self.0[..agents.min(self.0.len())]
    }

    #[inline]
    pub fn values(&self) -> &[u32] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets everything and keeps the allocation.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn widen(&mut self, layout: &Layout) {
        if self.0.len() < layout.width() {
            self.inherit(layout);
        }
    }

    #[cold]
    fn inherit(&mut self, layout: &Layout) {
        while self.0.len() < layout.width() {
            self.0.push(layout.parents[self.0.len()].map_or(0, |parent| self.at(parent)));
        }
    }

    /// Becomes `other`, which is as wide.
    #[inline]
    pub fn copy(&mut self, other: &Self) {
        self.0.copy_from_slice(&other.0);
    }

    /// Raises a component of a clock that is known to be wide enough.
    #[inline]
    pub fn raise(&mut self, component: Component, value: u32) {
        let known = &mut self.0[component.0 as usize];
        *known = value.max(*known);
    }

    /// Makes a component 0, in a clock that is known to be wide enough.
    pub fn reset(&mut self, component: Component) {
        self.0[component.0 as usize] = 0;
    }

    /// Raises the first components, in a clock that is known to be wide enough.
    pub fn raise_progress(&mut self, progress: &[u32]) {
        raise_all(&mut self.0[..progress.len()], progress);
    }

    /// Learns all that `other` knows. Afterwards the clock is as wide as the layout, or both were
    /// empty.
    #[inline(always)]
    pub fn join(&mut self, layout: &Layout, other: &Self) {
        if self.0.len() == layout.width() && other.0.len() == layout.width() {
            raise_all(&mut self.0, &other.0);
        } else {
            self.join_unequal(layout, other);
        }
    }

    #[inline(never)]
    fn join_unequal(&mut self, layout: &Layout, other: &Self) {
        if other.0.len() != layout.width() {
            self.join_kinds(layout, other, |_| true);
        } else if self.0.is_empty() {
            self.0.extend_from_slice(&other.0);
        } else {
            self.widen(layout);
            raise_all(&mut self.0, &other.0);
        }
    }

    /// Learns what `other` knows of the kinds that `keep` accepts.
    pub fn join_kinds(
        &mut self,
        layout: &Layout,
        other: &Self,
        keep: impl Fn(ComponentKind) -> bool,
    ) {
        if other.is_empty() {
            return;
        }
        self.widen(layout);
        for ((mine, &theirs), &kind) in self.0.iter_mut().zip(&other.0).zip(&layout.kinds) {
            *mine = if keep(kind) { theirs.max(*mine) } else { *mine };
        }
        for index in (other.0.len()..layout.width()).filter(|&index| keep(layout.kinds[index])) {
            self.0[index] = self.0[index].max(other.get(layout, Component(index as u32)));
        }
    }

    /// Keeps only what `other` knows too. Both are as wide as the layout.
    pub fn meet(&mut self, other: &Self) {
        debug_assert_eq!(self.0.len(), other.0.len());
        for (mine, &theirs) in self.0.iter_mut().zip(&other.0) {
            *mine = theirs.min(*mine);
        }
    }
}

impl FromIterator<u32> for Clock {
    fn from_iter<I: IntoIterator<Item = u32>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}
