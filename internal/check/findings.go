package check

import (
	"cmp"
	"slices"
	"time"

	"lifeboat/internal/reason"
	"lifeboat/internal/role"
)

// Findings groups one role's findings by cause.
type Findings struct {
	Role role.Name
	list []Finding
	at   map[cause]int
}

type cause struct {
	severity Severity
	kind     Kind
	reason.Reason
}

// Add notes a finding about the setup as a whole.
func (f *Findings) Add(severity Severity, why reason.Reason) { f.find(severity, Setup, why) }

// AddFor notes a finding for one subject. What differs between subjects belongs in Detail, and not in the reason.
func (f *Findings) AddFor(severity Severity, why reason.Reason, kind Kind, s Subject) {
	found := f.find(severity, kind, why)
	found.Count, found.Subjects = found.Count+1, append(found.Subjects, s)
}

func (f *Findings) find(severity Severity, kind Kind, why reason.Reason) *Finding {
	key := cause{severity, kind, why}
	i, known := f.at[key]
	if !known {
		if f.at == nil {
			f.at = map[cause]int{}
		}
		i, f.at[key] = len(f.list), len(f.list)
		f.list = append(f.list, Finding{Role: f.Role, Severity: severity, Code: why.Code, Text: why.Text, Remedy: why.Remedy, Kind: kind, Subjects: []Subject{}})
	}
	return &f.list[i]
}

// Report returns the findings of a check that began at a time, and has just ended.
func (f *Findings) Report(began time.Time) Report {
	return Join(Report{At: began.UTC(), Took: time.Since(began), Findings: f.list})
}

// Join makes one report of several parts. It is as old as the oldest, and has no time if one has none.
func Join(parts ...Report) Report {
	all := Report{At: parts[0].At, Findings: []Finding{}}
	for _, part := range parts {
		if part.At.Before(all.At) {
			all.At = part.At
		}
		all.Took, all.Compute, all.Findings = all.Took+part.Took, cmp.Or(all.Compute, part.Compute), append(all.Findings, part.Findings...)
	}
	all.sort()
	return all
}

// sort puts the widest causes first.
func (r Report) sort() {
	kinds := []Kind{Setup, Groups, Actions, Hosts, Domains, Servers}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Severity, a.Severity), cmp.Compare(a.Role, b.Role),
			cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)), cmp.Compare(a.Code, b.Code), cmp.Compare(b.Count, a.Count))
	})
}

// Accept returns the report with the findings of some codes as notes.
func (r Report) Accept(codes []string) Report {
	r.Findings = slices.Clone(r.Findings)
	for i, f := range r.Findings {
		if slices.Contains(codes, f.Code) {
			r.Findings[i].Severity = Note
		}
	}
	r.sort()
	return r
}

// WithAdvice returns the findings, and then the advice.
func (r Report) WithAdvice() []Finding {
	if r.Compute == nil {
		return r.Findings
	}
	return slices.Concat(r.Findings, r.Compute.Advice)
}

// NoteUnused adds a note for each accepted code that accepts nothing, unless a part of the report is missing.
func (r Report) NoteUnused(codes []string) Report {
	all := r.WithAdvice()
	has := func(code string) bool {
		return slices.ContainsFunc(all, func(f Finding) bool { return f.Code == code })
	}
	if r.At.IsZero() || has("cloud-unread") || has("no-leader") {
		return r
	}
	var unused Findings
	for _, code := range codes {
		if !has(code) {
			unused.Add(Note, reason.New("accept-unused", "check.accept lists %s, which is the code of no finding here", code).
				Fix("spell it as `lifeboat check` prints it in brackets, or remove it"))
		}
	}
	r.Findings = append(slices.Clip(r.Findings), unused.list...)
	return r
}

// keptSubjects bounds each finding of a brief report.
const keptSubjects = 100

// Brief returns a report whose size does not grow with the number of servers.
func (r Report) Brief() Report {
	r.Findings = slices.Clone(r.Findings)
	for i, f := range r.Findings {
		r.Findings[i].Subjects = slices.Clone(f.Subjects[:min(len(f.Subjects), keptSubjects)])
	}
	if r.Compute != nil {
		cloud := *r.Compute
		cloud.Servers, r.Compute = []Server{}, &cloud
	}
	return r
}
