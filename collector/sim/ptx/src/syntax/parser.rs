//! Directives, declarations and statements.

use super::lexer::{Cursor, Kind, Parsed};
use super::{Ast, Function, Instruction, Loc, Operand, SourcePoint, StateSpace};
use super::{Statement, StatementKind, Variable};

/// The most qualifiers of one instruction.
const QUALIFIERS: usize = 32;

/// Parses a whole file.
pub(crate) fn parse(text: &str) -> Parsed<Ast<'_>> {
    let mut cursor = Cursor::new(text);
    let mut ast = Ast::default();
    while cursor.kind != Kind::End {
        cursor.items = 0;
        cursor.top_level(&mut ast)?;
    }
    Ok(ast)
}

fn state_space(directive: &str) -> Option<StateSpace> {
    Some(match directive.split("::").next()? {
        ".reg" => StateSpace::Reg,
        ".param" => StateSpace::Param,
        ".local" => StateSpace::Local,
        ".shared" => StateSpace::Shared,
        ".const" => StateSpace::Const,
        ".global" | ".tex" => StateSpace::Global,
        _ => return None,
    })
}

fn type_bytes(name: &str) -> Option<u32> {
    Some(match name {
        "pred" | "b8" | "u8" | "s8" => 1,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 2,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => 4,
        "b64" | "u64" | "s64" | "f64" | "texref" | "samplerref" | "surfref" => 8,
        "b128" => 16,
        _ => return None,
    })
}

impl<'a> Cursor<'a> {
    fn top_level(&mut self, ast: &mut Ast<'a>) -> Parsed<()> {
        let is_extern = self.eat(".extern");
        match self.text {
            ".visible" | ".weak" | ".common" | ";" => _ = self.advance(),
            ".version" => {
                self.advance();
                self.take(Kind::Number, "a version")?;
            }
            ".address_size" => {
                self.advance();
                if !self.eat("64") {
                    return Err(self.expected("64, the only address size that is modelled"));
                }
                ast.directives_end = self.start;
            }
            ".target" => {
                self.advance();
                ast.target = Some(self.take(Kind::Word, "a target")?);
                while self.eat(",") {
                    self.take(Kind::Word, "a target option")?;
                }
                ast.directives_end = self.start;
            }
            ".file" => self.file(ast)?,
            ".section" => self.section(ast)?,
            ".pragma" | ".alias" => self.skip_statement()?,
            ".entry" | ".func" => {
                let function = self.function(ast)?;
                ast.functions.push(function);
            }
            directive if state_space(directive).is_some() => {
                ast.variables.extend(self.declaration(is_extern)?)
            }
            _ => return Err(self.expected("a directive such as `.version`, `.entry` or `.global`")),
        }
        Ok(())
    }

    fn skip_statement(&mut self) -> Parsed<()> {
        while !matches!(self.kind, Kind::End | Kind::Invalid) && self.text != ";" {
            self.advance();
        }
        self.expect(";")
    }

    fn file(&mut self, ast: &mut Ast<'a>) -> Parsed<()> {
        self.advance();
        let number = self.count()? as u32;
        let mut path = unquote(self.take(Kind::Text, "a file name in quotes")?);
        // LLVM can give the folder and the name apart.
        if self.kind == Kind::Text {
            path = std::path::Path::new(&path)
                .join(unquote(self.advance()))
                .to_string_lossy()
                .into_owned();
        }
        ast.files.insert(number, path.into());
        while self.eat(",") {
            self.count()?;
        }
        Ok(())
    }

    /// Keeps debugging data as text, and reads only the names of inlined functions.
    fn section(&mut self, ast: &mut Ast<'a>) -> Parsed<()> {
        self.advance();
        let name = self.advance();
        let holds_strings = name == ".debug_str";
        self.expect("{")?;
        let start = self.start;
        let mut label = None;
        let mut bytes = Vec::new();
        while self.text != "}" {
            match self.kind {
                Kind::End | Kind::Invalid => return Err(self.expected("`}`")),
                Kind::Word if holds_strings => label = Some(self.text),
                Kind::Number if holds_strings => match self.text.parse::<u8>() {
                    Ok(0) | Err(_) => {
                        let text =
                            String::from_utf8_lossy(&std::mem::take(&mut bytes)).into_owned();
                        ast.strings.extend(label.take().map(|label| (label, text)));
                    }
                    Ok(byte) => bytes.push(byte),
                },
                _ => {}
            }
            self.advance();
        }
        ast.sections.insert(name, self.text_since(start));
        self.expect("}")
    }

    fn function(&mut self, ast: &mut Ast<'a>) -> Parsed<Function<'a>> {
        let start = self.start;
        let mut function = Function { is_entry: self.advance() == ".entry", ..Function::default() };
        self.skip_attribute()?;
        function.results = self.parameters()?;
        function.name = self.take(Kind::Word, "a function's name")?;
        function.parameters = self.parameters()?;
        while self.kind == Kind::Directive && !self.starts_top_level() {
            if self.text == ".pragma" {
                self.skip_statement()?;
                continue;
            }
            let name = &self.advance()[1..];
            let mut numbers = Vec::new();
            while self.kind == Kind::Number || self.eat(",") {
                numbers.push(self.count()?);
            }
            function.directives.push((name, numbers));
        }
        if self.eat("{") {
            function.body = Some(self.block(ast)?);
        } else if !self.eat(";") && !self.starts_top_level() {
            return Err(self.expected("`{` or `;`"));
        }
        function.span = self.since(start);
        Ok(function)
    }

    fn starts_top_level(&self) -> bool {
        matches!(self.text, ".entry" | ".func" | ".visible" | ".extern" | ".weak")
            || state_space(self.text).is_some()
    }

    fn skip_attribute(&mut self) -> Parsed<()> {
        let mut open = u32::from(self.eat(".attribute") && self.eat("("));
        while open > 0 {
            match self.advance() {
                "(" => open += 1,
                ")" => open -= 1,
                "" => return Err(self.expected("`)`")),
                _ => {}
            }
        }
        Ok(())
    }

    fn parameters(&mut self) -> Parsed<Vec<Variable<'a>>> {
        if !self.eat("(") {
            return Ok(Vec::new());
        }
        self.list(")", |cursor| cursor.variable_type(false).and_then(|kind| cursor.variable(kind)))
    }

    fn declaration(&mut self, is_extern: bool) -> Parsed<Vec<Variable<'a>>> {
        let kind = self.variable_type(is_extern)?;
        self.list(";", |cursor| cursor.variable(kind.clone()))
    }

    /// Everything before a declaration's first name.
    fn variable_type(&mut self, is_extern: bool) -> Parsed<Variable<'a>> {
        let space = state_space(self.text).ok_or_else(|| self.expected("`.param` or `.reg`"))?;
        self.advance();
        let mut element = None;
        let mut vector = 1;
        let mut align = None;
        let mut is_pointer = false;
        loop {
            self.skip_attribute()?;
            if self.kind != Kind::Directive {
                break;
            }
            let fault = self.expected("a type");
            match &self.advance()[1..] {
                // After `.ptr`, the space and the alignment describe what is pointed at.
                "ptr" => is_pointer = true,
                "align" if is_pointer => _ = self.count()?,
                "global" | "shared" | "local" | "const" if is_pointer => {}
                "align" => align = Some(self.count()?.clamp(1, 1 << 20) as u32),
                "v2" => vector = 2,
                "v4" => vector = 4,
                name => element = Some((name, type_bytes(name).ok_or(fault)?)),
            }
        }
        let (element, element_bytes) = element.ok_or_else(|| self.expected("a type"))?;
        Ok(Variable {
            name: "",
            space,
            element,
            element_bytes,
            vector,
            align: align.unwrap_or(element_bytes * vector),
            elements: 1,
            numbered: None,
            is_extern,
            is_pointer,
            initial: Vec::new(),
            span: 0..0,
        })
    }

    fn variable(&mut self, mut variable: Variable<'a>) -> Parsed<Variable<'a>> {
        let start = self.start;
        variable.name = self.take(Kind::Word, "a name")?;
        variable.span = self.since(start);
        if self.eat("<") {
            variable.numbered = Some(self.count()?.min(u32::MAX.into()) as u32);
            self.expect(">")?;
        }
        while self.eat("[") {
            let size = if self.text == "]" { 0 } else { self.count()? };
            variable.elements = variable.elements.saturating_mul(size);
            self.expect("]")?;
        }
        if variable.element.ends_with("ref") && self.eat("=") {
            while !matches!(self.advance(), "}" | "") {}
        } else if self.eat("=") {
            flatten(self.operand()?, &mut variable.initial);
            if variable.elements == 0 {
                variable.elements = variable.initial.len() as u64;
            }
        }
        Ok(variable)
    }

    /// The statements after an opening brace, and the closing one.
    fn block(&mut self, ast: &mut Ast<'a>) -> Parsed<Vec<Statement<'a>>> {
        let mut statements = Vec::new();
        while !self.eat("}") {
            let start = self.start;
            self.count_item()?;
            let instructions_before = ast.instruction_count;
            if let Some(kind) = self.statement(ast)? {
                ast.instruction_count += u32::from(matches!(kind, StatementKind::Instruction(_)));
                statements.push(Statement { kind, span: self.since(start), instructions_before });
            }
        }
        Ok(statements)
    }

    fn statement(&mut self, ast: &mut Ast<'a>) -> Parsed<Option<StatementKind<'a>>> {
        let is_extern = self.eat(".extern");
        Ok(Some(match self.text {
            "{" => {
                self.advance();
                StatementKind::Block(self.nested(|cursor| cursor.block(ast))?)
            }
            ";" | ".pragma" | ".callprototype" => return self.skip_statement().map(|()| None),
            ".file" => return self.file(ast).map(|()| None),
            // LLVM adds the lines of such a block to the line of the source that it stands for.
            ".loc" if self.is_in_inline_assembly => return self.location().map(|_| None),
            ".loc" => StatementKind::Loc(self.location()?),
            directive if self.kind == Kind::Directive && state_space(directive).is_some() => {
                StatementKind::Declare(self.declaration(is_extern)?)
            }
            _ if self.kind == Kind::Word && self.following() == ":" => self.label()?,
            _ => StatementKind::Instruction(self.instruction()?),
        }))
    }

    fn label(&mut self) -> Parsed<StatementKind<'a>> {
        let name = self.advance();
        self.advance();
        if self.eat(".branchtargets") || self.eat(".calltargets") {
            let targets = self.list(";", |cursor| cursor.take(Kind::Word, "a label"))?;
            return Ok(StatementKind::Targets(name, targets));
        }
        Ok(StatementKind::Label(name))
    }

    fn location(&mut self) -> Parsed<Loc<'a>> {
        self.advance();
        let mut location = Loc { point: self.source_point()?, function: None, inlined_at: None };
        while self.eat(",") {
            if self.eat("inlined_at") {
                location.inlined_at = Some(self.source_point()?);
            } else {
                self.expect("function_name")?;
                location.function = Some(self.advance());
                if self.eat("+") {
                    self.count()?;
                }
            }
        }
        Ok(location)
    }

    fn source_point(&mut self) -> Parsed<SourcePoint> {
        Ok([self.count()? as u32, self.count()? as u32, self.count()? as u32])
    }

    fn instruction(&mut self) -> Parsed<Instruction<'a>> {
        let guard = if self.eat("@") { Some(self.guard()?) } else { None };
        let mut parts = self.take(Kind::Word, "an instruction or `}`")?.split('.');
        let opcode = parts.next().unwrap_or_default();
        let apart =
            std::iter::from_fn(|| (self.kind == Kind::Directive).then(|| &self.advance()[1..]));
        let qualifiers: Vec<_> = parts.chain(apart).take(QUALIFIERS + 1).collect();
        if qualifiers.len() > QUALIFIERS {
            return Err(self.error(format!("too many qualifiers; the limit is {QUALIFIERS}")));
        }
        let operands =
            self.list(";", if opcode == "call" { Self::call_operand } else { Self::operand })?;
        Ok(Instruction { guard, opcode, qualifiers, operands })
    }

    fn guard(&mut self) -> Parsed<Operand<'a>> {
        let negated = self.eat("!");
        let name = Operand::Name(self.take(Kind::Word, "a predicate")?, 0);
        Ok(if negated { Operand::Not(Box::new(name)) } else { name })
    }

    fn call_operand(&mut self) -> Parsed<Operand<'a>> {
        if self.eat("(") {
            self.list(")", Self::operand).map(Operand::List)
        } else {
            self.operand()
        }
    }
}

fn unquote(text: &str) -> String {
    text[1..text.len() - 1].replace("\\\\", "\\").replace("\\\"", "\"")
}

fn flatten<'a>(operand: Operand<'a>, elements: &mut Vec<Operand<'a>>) {
    match operand {
        Operand::Vector(items) => items.into_iter().for_each(|item| flatten(item, elements)),
        element => elements.push(element),
    }
}
