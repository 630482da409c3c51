//! Operands in, an operation out, with the brackets that precedence calls for. A notation supplies
//! only its [`Spelling`].

use crate::expr::Binary;

/// How tightly a phrase holds together, from the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Comparison,
    Sum,
    Product,
    Power,
    Atom,
}

/// A printed expression.
#[derive(Clone, Debug)]
pub struct Phrase {
    pub text: String,
    pub binding: Binding,
}

impl Phrase {
    pub fn new(text: impl Into<String>, binding: Binding) -> Self {
        Self { text: text.into(), binding }
    }

    /// A name, a call or a number. A negative number binds like a product with -1.
    pub fn atom(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { binding: if text.starts_with('-') { Binding::Product } else { Binding::Atom }, text }
    }

    pub fn is_negative(&self) -> bool {
        self.text.starts_with('-')
    }
}

/// How a notation writes an operation on two operands.
#[derive(Clone, Copy)]
pub enum Form {
    /// The sign between them, with its spaces.
    Infix(&'static str),
    /// The name of a function.
    Call(&'static str),
}

pub struct Spelling {
    pub binary: fn(Binary) -> Form,
    pub brackets: [&'static str; 2],
    /// Whether `a + (b + c)` and `a*(b/c)` may lose their brackets, which changes their rounding.
    pub regroups: bool,
}

impl Spelling {
    /// The text of `phrase`, in brackets unless it binds at least as tightly as `needed`.
    pub fn operand(&self, phrase: Phrase, needed: Binding) -> String {
        if phrase.binding >= needed { phrase.text } else { self.bracket(&phrase.text) }
    }

    pub fn bracket(&self, text: &str) -> String {
        format!("{}{text}{}", self.brackets[0], self.brackets[1])
    }

    pub fn call(&self, name: &str, arguments: impl IntoIterator<Item = Phrase>) -> Phrase {
        Phrase::new(format!("{name}{}", self.bracket(&commas(arguments))), Binding::Atom)
    }

    pub fn negative(&self, phrase: Phrase) -> Phrase {
        Phrase::new(format!("-{}", self.after_sign(phrase, Binding::Product)), Binding::Product)
    }

    /// Two signs never meet.
    fn after_sign(&self, phrase: Phrase, needed: Binding) -> String {
        if phrase.is_negative() { self.bracket(&phrase.text) } else { self.operand(phrase, needed) }
    }

    pub fn binary(&self, op: Binary, left: Phrase, right: Phrase) -> Phrase {
        use Binding::{Atom, Comparison, Power, Product, Sum};
        let mut sign = match (self.binary)(op) {
            Form::Infix(sign) => sign,
            Form::Call(name) => return self.call(name, [left, right]),
        };
        let (binding, left_needs, right_needs) = match op {
            Binary::Add if self.regroups => (Sum, Sum, Sum),
            Binary::Add | Binary::Sub => (Sum, Sum, Product),
            Binary::Mul if self.regroups => (Product, Product, Product),
            Binary::Mul | Binary::Div => (Product, Product, Power),
            Binary::Pow => (Power, Atom, Atom),
            _ => (Comparison, Sum, Sum),
        };
        let right = match (op, (self.binary)(Binary::Sub)) {
            (Binary::Add, Form::Infix(minus))
                if right.is_negative() && right.binding >= right_needs =>
            {
                sign = minus;
                right.text[1..].to_owned()
            }
            _ if binding == Comparison => self.operand(right, right_needs),
            _ => self.after_sign(right, right_needs),
        };
        Phrase::new(self.operand(left, left_needs) + sign + &right, binding)
    }
}

pub fn commas(phrases: impl IntoIterator<Item = Phrase>) -> String {
    phrases.into_iter().map(|phrase| phrase.text).collect::<Vec<_>>().join(", ")
}
