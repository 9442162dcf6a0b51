package change

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"xops/sshx/files"
)

// maxPlannedLinks bounds how many links of the change itself one path may pass.
const maxPlannedLinks = 8

// An Outlook is what the gate lends for a look at one node before approval.
type Outlook struct {
	Files *files.Files // of the login account, so that nothing runs as root yet
	// Judge rates what was found at a place, and says how much of it may be told.
	Judge func(p Place, found files.Location, err error) Sighting
	Masks Masks
	Sudo  bool
	// Alone marks the one step of a file tool. What is wrong with it is simply an
	// error: nothing is rolled back, and what is already true may count as wrong.
	Alone bool
}

// A Plan is the steps of a change on one node.
type Plan struct {
	Steps []PlannedStep

	outlook Outlook
	cached  Contents
	// seenSince is when the look at the node began, or zero if it took content over from an earlier one.
	seenSince time.Time
}

// A PlannedStep is a step, where its places lead, and what it will do there.
type PlannedStep struct {
	Step    Step
	At      []Sighting
	Preview Preview
}

// Path is the resolved path of the step's main place, or "".
func (s PlannedStep) Path() string {
	if len(s.At) == 0 {
		return ""
	}
	return s.At[len(s.At)-1].Path
}

// Locate finds and rates the places of all steps, in the round trips of one. The
// plan that it returns has no previews yet. With an error it holds what was found.
func Locate(ctx context.Context, outlook Outlook, steps []Step) (*Plan, error) {
	plan := &Plan{Steps: make([]PlannedStep, len(steps)), outlook: outlook, seenSince: time.Now()}
	var looks errgroup.Group
	looks.SetLimit(MaxSteps)
	for i, step := range steps {
		places := step.Places()
		plan.Steps[i] = PlannedStep{Step: step, At: make([]Sighting, len(places))}
		for j, place := range places {
			looks.Go(func() error {
				found, err := place.Resolve(ctx, outlook.Files)
				plan.Steps[i].At[j] = outlook.Judge(place, found, err)
				if found.Answered(err) {
					return nil
				}
				return err
			})
		}
	}
	if err := looks.Wait(); err != nil {
		return plan, err
	}
	for i, step := range steps {
		for j, place := range step.Places() {
			plan.Steps[i].At[j] = plan.redirect(ctx, i, place, plan.Steps[i].At[j])
		}
	}
	return plan, nil
}

// redirect follows a place through the links as the steps before it leave them.
// Its rating is the worst on the way.
func (p *Plan) redirect(ctx context.Context, index int, place Place, seen Sighting) Sighting {
	for range maxPlannedLinks {
		earlier, rest, passes := p.lastLinkOn(index, place, seen)
		if !passes {
			break
		}
		rating := seen.Rating
		link, makesLink := earlier.Step.(Link)
		if makesLink {
			place.Name = link.leadsTo(earlier.Path()) + rest
			found, err := place.Resolve(ctx, p.outlook.Files)
			seen = p.outlook.Judge(place, found, err)
		} else {
			seen = p.outlook.Judge(place, files.Location{Named: seen.Named, Path: earlier.Path() + rest}, nil)
		}
		seen.Rating = seen.Rating.Max(rating)
		seen.planned = true
		if !makesLink {
			break
		}
	}
	return seen
}

// lastLinkOn returns the last step before index that makes or takes away a link
// which the place passes, and the rest of the name after that link.
func (p *Plan) lastLinkOn(index int, place Place, seen Sighting) (earlier PlannedStep, rest string, passes bool) {
	for _, earlier := range slices.Backward(p.Steps[:index]) {
		places := earlier.Step.Places()
		if len(places) != 1 || places[0].Follow {
			continue
		}
		at := earlier.At[0]
		_, makesLink := earlier.Step.(Link)
		if !makesLink && (at.Info == nil || at.Info.Mode&fs.ModeSymlink == 0) {
			continue
		}
		for _, name := range []string{path.Clean(seen.Named), seen.Path} {
			for _, link := range []string{path.Clean(at.Named), at.Path} {
				rest, isBelow := below(name, link)
				if isBelow && (rest != "" || place.Follow) {
					return earlier, rest, true
				}
			}
		}
	}
	return PlannedStep{}, "", false
}

// below returns what follows dir in name: nothing, or a slash and more.
func below(name, dir string) (rest string, isBelow bool) {
	rest, isBelow = strings.CutPrefix(name, dir)
	return rest, isBelow && (rest == "" || rest[0] == '/')
}
