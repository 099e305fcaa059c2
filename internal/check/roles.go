package check

import (
	"errors"
	"slices"

	"lifeboat/internal/provision"
	"lifeboat/internal/reason"
	"lifeboat/internal/router"
	"lifeboat/internal/router/aws"
)

// Router notes what a running router role knows to be wrong.
func (f *Findings) Router(s router.Status) {
	for _, session := range s.Sessions {
		if !session.Trouble.IsZero() {
			f.AddFor(Trouble, session.Trouble, Groups, Subject{Name: session.Name})
		}
		for _, a := range session.Actions {
			if !a.Trouble.IsZero() {
				f.AddFor(Trouble, a.Trouble, Actions, Subject{Name: a.Action, Detail: "of " + session.Name})
			}
		}
	}
	if s.DryRun {
		f.Add(Note, dryRun)
	}
}

// Permissions notes EC2's answer to a dry run of each action.
func (f *Findings) Permissions(actions []router.Action, answers []error) {
	for i, err := range answers {
		if subject := (Subject{Name: actions[i].String()}); errors.Is(err, aws.ErrUntested) {
			f.AddFor(Note, reason.FromError("iam-untested", err), Actions, subject)
		} else if err != nil {
			f.AddFor(Trouble, reason.FromError("iam", err), Actions, subject)
		}
	}
}

// Provision notes what a running provision role knows to be wrong.
func (f *Findings) Provision(s provision.Status) {
	for _, problem := range s.Problems {
		f.Add(Trouble, problem)
	}
	f.Warnings(s.Warnings)
	if s.State == provision.Watching {
		f.Add(Note, dryRun)
	}
}

// grave are the warnings that mean that something is not protected as the file says.
var grave = []string{"reload-failed", "restart-needed", "fence-entry", "no-fence-entry"}

// Warnings notes those that status shows.
func (f *Findings) Warnings(warnings []reason.Reason) {
	for _, w := range warnings {
		if slices.Contains(grave, w.Code) {
			f.Add(Trouble, w)
		} else {
			f.Add(Note, w)
		}
	}
}

var dryRun = reason.New("dry-run", "this is a dry run, so nothing would really be done").Fix("start Lifeboat without --dry-run")
