//! The macro that makes, from one line for each framework, its module, its field in the resource and its enum variant.

macro_rules! frameworks {
    ($($field:ident: $name:ident,)*) => {
        $(
            mod $field;
            pub use $field::$name;
        )*

        /// The queues of one job framework.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum FrameworkSource {
            $(#[doc = concat!("The source `", stringify!($field), "`.")] $name($name),)*
        }

        /// The frameworks' fields in a signal's `source`.
        #[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[allow(missing_docs, reason = "the resource describes each field by its type's comment")]
        pub struct FrameworkFields {
            $(
                #[serde(default, skip_serializing_if = "Option::is_none")]
                pub $field: Option<$name>,
            )*
        }

        impl FrameworkFields {
            /// The frameworks that are set.
            pub(crate) fn frameworks(&self) -> impl Iterator<Item = FrameworkSource> {
                [$(self.$field.clone().map(FrameworkSource::$name),)*].into_iter().flatten()
            }
        }

        impl FrameworkSource {
            pub(crate) fn layout(&self) -> &dyn crate::layout::Layout {
                match self {
                    $(Self::$name(source) => source,)*
                }
            }
        }

        /// Each key that would show that `queue` belongs to a framework, with that framework's field.
        pub(crate) fn telltale_keys(queue: &str) -> Vec<(&'static str, String)> {
            let mut telltale_keys = Vec::new();
            $(telltale_keys.extend(<$name as kit::Framework>::telltale_keys(queue).into_iter().map(|key| (stringify!($field), key)));)*
            telltale_keys
        }
    };
}

pub(super) use frameworks;
