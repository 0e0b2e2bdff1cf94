"""A program in each language, whose variables, labels and own names all start with `v_`.

Each has comments that look like its code, and literals that look like comments.
"""

import importlib

import tree_sitter

SUFFIXES = {
    **{"python": "py", "c": "c", "cpp": "cpp", "java": "java"},
    **{"javascript": "js", "typescript": "ts", "go": "go", "rust": "rs"},
}
PROGRAMS = {
    "python": '''\
def v_run(v_items, v_call, *v_rest, v_size=2, **v_more):  # def v_run(
    """def v_run(v_items): ''
    """
    """""".join(v_items)
    global v_count
    "a remark" 'in two'; v_total = len(v_items) // 2  # / 2
    for v_item in v_items[::v_size]:
        if v_item.size is not None and True:
            continue
        v_total += v_call(v_item, v_size=v_size) \\
            + 0.5
    f"{v_total!r:>{v_size}} # (no comment)"
    try:
        print("#", " a\\tb -LRB- ", "{v_total}".format(v_total=v_total), "cafe\u0301")
    except KeyError as v_error:
        raise v_error
    def v_inner():
        "block"
    return [lambda v_x: v_x * v_y for v_y in v_rest], v_run(v_more)
''',
    "c": """\
#define v_twice(v_a) ((v_a) * 2) // (v_a)
#if 1
static int v_run(struct page *v_page, int (*v_call)(int), size_t v_n) { /* int v_i; */
  int v_i = sizeof(v_n) / /* / */ 2, v_total = 'a';  // goes on \\
  int v_i;
v_again:
  for (; v_i < v_n; v_i++) {
    if (v_page->size == 0) break; else continue;
  }
  printf("// %d (a)\\n /*", v_call(v_twice(v_total)), NULL);
  if (v_total) goto v_again;
  return v_run(v_page, v_call, 1.5);
}
#endif
""",
    "cpp": """\
struct Shape {
  template <class T> auto v_run(const T& v_items, int v_n) const {  // auto v_run(
    std::vector<int> v_a(v_n), v_b(v_n, 0);
    std::array<int, v_n> v_c;
    auto [v_x, v_y] = std::minmax(v_n, this->size /* / */ / 2);
    auto v_f = [&v_a](int v_i) { return v_a[v_i] << 1; };
    for (auto v_item : v_items) printf(R"x( // a )x", v_f(v_item), nullptr, true);
    return v_x > v_y;
  }
};
""",
    "java": '''\
class v_Shape {
  /** public static int v_run */
  public static int v_run(List<String> v_items, int... v_rest) throws Failure {
    int v_total = size() /* / */ / 2;  // ;
    v_outer:
    for (String v_item : v_items) {
      if (v_item.size == null || false) continue v_outer;
      v_items.forEach(v_x -> v_x.print("// a\\n", 'c', 1.5, """
          /* b
          """));
    }
    return v_total;
  }
}
''',
    "javascript": """\
#!/usr/bin/env node
class v_Shape {
  async v_run({ v_a, size: v_b = 1 }, v_call, ...v_rest) {  // async
    const v_c = { v_a, size: v_b /* / */ / 2 }, v_d = /a\\//g, v_e = /b//2;
    v_outer: for (const v_item of v_rest) {
      if (v_item?.size === undefined) break v_outer;
    }
    print(`${v_a}//${v_call(v_c)} \\n`, new v_call(null), <p id="x">// a {v_d}</p>);
    return v_x => this.size + v_e;
  }
}
""",
    "typescript": """\
export function v_run<T>(v_items: Array<T>, v_call?: (v_x: T) => number): number {
  /* let v_total */ let v_total: number = 0;  // ;
  const { v_a, size: v_b } = v_items as Shape;
  for (const v_item of v_items) v_total += v_call!(v_item) / parseInt('// a', v_a.size);
  return v_call(v_b) ? v_total : -1;
}
""",
    "go": """\
package shapes

// func (v_s *Shape) v_run
func (v_s *Shape) v_run(v_items []int, v_call func(int) int) (v_total int, v_err error) {
v_outer:
	for _, v_item := range v_items {
		if v_n := len(v_items) /* / */ / 2; v_s.size > v_n {
			continue v_outer
		}
		v_total += v_call(v_item)
	}
	v_s.print("// a\\n", `/* b
	`, ``, 'c', 1.5, true)
	return v_total, nil
}
""",
    "rust": """\
/// fn v_run
#[inline]
fn v_run<'v_a>(v_items: &'v_a [u8], mut v_call: impl FnMut(u8) -> u8) -> Shape {
    /* a /* let v_x */ let v_x */ let Shape { v_x, size: v_y } = make(1.5 / 2.0);
    'v_outer: for v_item in v_items {
        if v_item.size > v_call(v_y) { continue 'v_outer; }
        println!("\\n{v_x} // {}", v_item.size + v_call(v_x), r#"/* " "#, 'c', true);
    }
    Shape { v_x, size: Vec::new(|v_z| v_z) }
}
macro_rules! v_twice { ($v_e:expr) => { $v_e * 2 }; }
""",
}


def grammar(language):
    wheel = importlib.import_module(f"tree_sitter_{language}")
    name = "language_typescript" if language == "typescript" else "language"
    return tree_sitter.Language(getattr(wheel, name)())


def parsed(language, source):
    return tree_sitter.Parser(grammar(language)).parse(source.encode())


def nodes_under(node):
    yield node
    for child in node.children:
        yield from nodes_under(child)
