package keytemplate

import (
	"fmt"
	"reflect"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

const whole = "it"

// scope is all that an expression sees. Other names are rewritten to members
// of it, so that structs, maps and scalars are treated alike.
type scope[T any] struct {
	It T `expr:"it"`
}

func compile[A any](p *part) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("invalid expression: %v", r)
		}
	}()
	var zero A
	env, _ := new(machine[A]).bind(zero) // empty JSON is valid
	variables := declared{}
	p.program, err = expr.Compile(p.source,
		expr.Env(env),
		expr.Patch(variables),
		expr.Patch(members{variables}),
		expr.Patch(missingEntries{}),
		expr.DisableBuiltin("now"), // keys must be repeatable
		// The built-in string would turn a missing value into "<nil>".
		expr.Function("string", func(args ...any) (any, error) { return format(args[0]) }, new(func(any) string)),
	)
	if err != nil {
		return err
	}
	return checkResult(p.program.Node().Type())
}

// declared collects the names that an expression defines with let.
type declared map[string]bool

func (d declared) Visit(node *ast.Node) {
	if let, ok := (*node).(*ast.VariableDeclaratorNode); ok {
		d[let.Name] = true
	}
}

// members rewrites Name to it.Name. A field may thus be called "count" or "date"
// although a built-in function is.
type members struct{ variables declared }

func (m members) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if n.Value == whole || m.variables[n.Value] {
			return
		}
		it, name := &ast.IdentifierNode{Value: whole}, &ast.StringNode{Value: n.Value}
		it.SetLocation(n.Location())
		name.SetLocation(n.Location())
		ast.Patch(node, &ast.MemberNode{Node: it, Property: name})
	case *ast.CallNode:
		callee, ok := n.Callee.(*ast.MemberNode)
		if !ok || callee.Method {
			return
		}
		// The parser marks calls of the form x.f(), so this one was a bare f().
		switch name, _ := callee.Property.(*ast.StringNode); {
		case name != nil && (name.Value == "string" || name.Value == "now"):
			ast.Patch(&n.Callee, &ast.IdentifierNode{Value: name.Value})
		default:
			callee.Method = true
		}
	}
}

// missingEntries rewrites m.k to get(m, "k") where m is a map such as
// map[string]int, so that a missing entry is nil and not zero.
type missingEntries struct{}

func (missingEntries) Visit(node *ast.Node) {
	member, ok := (*node).(*ast.MemberNode)
	if !ok || member.Method || member.Optional {
		return
	}
	if t := member.Node.Type(); t.Kind() == reflect.Map && t.Elem().Kind() != reflect.Interface {
		ast.Patch(node, &ast.BuiltinNode{Name: "get", Arguments: []ast.Node{member.Node, member.Property}})
	}
}

// checkResult refuses a type whose values, or whose items, never format.
func checkResult(t reflect.Type) error {
	if t = pointee(t); isList(t) {
		t = pointee(t.Elem())
	}
	if t.Kind() == reflect.Interface || formatterFor(t) != nil {
		return nil
	}
	return notText(t)
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
