package definitions

import (
	"fmt"

	"github.com/lepusmq/lepus/engine/meta"
)

// A Finding is about an object of a definitions file that an import would refuse, or that would not do all that it says.
type Finding struct {
	Section string `json:"section"`
	Index   int    `json:"index"`
	Refused bool   `json:"refused"`
	Reason  string `json:"reason"`
}

// Review rehearses an import, and goes on after each object that is refused.
func Review(state *meta.State, text []byte, passwordHashing string) ([]Finding, error) {
	findings := []Finding{}
	p := newPlan(state, passwordHashing)
	p.findings = &findings
	if err := p.add(text, ""); err != nil {
		return nil, faultf("%s", err)
	}
	return findings, nil
}

// find notes a finding about the current object, and reports whether the plan takes any.
func (p *plan) find(refused bool, reason string) bool {
	if p.findings != nil {
		*p.findings = append(*p.findings, Finding{p.at.section, p.at.index, refused, reason})
	}
	return p.findings != nil
}

// review finds what an import passes over in silence, as RabbitMQ's does.
func (p *plan) review(command meta.Command) {
	exists := false
	switch c := command.(type) {
	case meta.DeclareQueue:
		for _, name := range meta.IdleArguments(c.Args) {
			p.remark(fmt.Sprintf("the argument %q is kept, and has no effect", name))
		}
		if v := p.stage.VHost(c.VHost); v != nil {
			_, exists = v.FindQueue(c.Name)
		}
		c.IfAbsent = false
		command = c
	case meta.DeclareExchange:
		if v := p.stage.VHost(c.VHost); v != nil {
			_, exists = v.FindExchange(c.Name)
		}
		c.IfAbsent = false
		command = c
	}
	if !exists {
		return
	}
	if _, err := p.stage.Apply(command); err != nil {
		p.remark("it exists already, and stays as it is: " + err.Error())
	}
}
