//! A measurement with its uncertainty.

use std::iter::Sum;
use std::ops::Add;

/// A value that lies between a least and a most, where the most may be unknown.
///
/// It cannot be compared with a number or printed as one, so each user has to say which end it goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounded<T> {
    least: T,
    most: Result<T, Unknown>,
}

/// A number of items.
pub type Count = Bounded<u64>;

/// Why a value has no upper bound. Where both apply, `Unread` wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unknown {
    /// The broker does not show it, however often it is read.
    Unseen,
    /// The read did not get to all of it. A later one may.
    Unread,
}

impl<T: Copy + Ord> Bounded<T> {
    /// A value that is known.
    pub fn exactly(value: T) -> Self {
        Self { least: value, most: Ok(value) }
    }

    /// A value between two others.
    pub fn between(least: T, most: T) -> Self {
        Self { least, most: Ok(most.max(least)) }
    }

    /// A value with no upper bound.
    pub fn at_least(least: T, why: Unknown) -> Self {
        Self { least, most: Err(why) }
    }

    /// A count that is exact if the read was complete, and otherwise a lower bound.
    pub fn read(counted: T, is_complete: bool) -> Self {
        if is_complete { Self::exactly(counted) } else { Self::at_least(counted, Unknown::Unread) }
    }

    /// The lower bound. It is a reason to add replicas, and by itself never one to remove any.
    pub fn least(self) -> T {
        self.least
    }

    /// The upper bound, or why there is none.
    pub fn most(self) -> Result<T, Unknown> {
        self.most
    }

    /// The value, if both bounds are the same.
    pub fn exact(self) -> Option<T> {
        (self.most == Ok(self.least)).then_some(self.least)
    }

    /// Whether a part of it was not read.
    pub fn is_unread(self) -> bool {
        self.most == Err(Unknown::Unread)
    }

    /// Whether it was read in full, but the broker does not show all of it.
    pub fn is_unseen(self) -> bool {
        self.most == Err(Unknown::Unseen)
    }

    /// The larger of two values.
    pub fn max(self, other: Self) -> Self {
        self.combine(other, T::max)
    }

    fn combine(self, other: Self, operation: fn(T, T) -> T) -> Self {
        let most = match (self.most, other.most) {
            (Ok(a), Ok(b)) => Ok(operation(a, b)),
            (Err(a), Err(b)) => Err(a.max(b)),
            (Err(why), Ok(_)) | (Ok(_), Err(why)) => Err(why),
        };
        Self { least: operation(self.least, other.least), most }
    }
}

impl Count {
    /// Known to be none.
    pub const ZERO: Self = Self { least: 0, most: Ok(0) };
    /// The broker shows nothing of it.
    pub const UNSEEN: Self = Self { least: 0, most: Err(Unknown::Unseen) };

    /// The number to report. `None` where a 0 would only mean that nothing is known.
    pub fn reported(self) -> Option<u64> {
        if self.least > 0 || self.most.is_ok() { Some(self.least) } else { None }
    }
}

impl Default for Count {
    /// Unknown is never zero.
    fn default() -> Self {
        Self::UNSEEN
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::ZERO, Self::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unknown_part_leaves_a_sum_with_no_upper_bound() {
        let [known, unseen, unread] = [Count::between(2, 3), Count::UNSEEN, Count::read(5, false)];
        assert_eq!(known + known, Count::between(4, 6));
        assert_eq!(known + unseen, Count::at_least(2, Unknown::Unseen));
        assert_eq!([unread, unseen, known].into_iter().sum::<Count>(), Count::at_least(7, Unknown::Unread));
        assert_eq!([Count::ZERO, unseen, unread].map(Count::reported), [Some(0), None, Some(5)]);
    }
}
