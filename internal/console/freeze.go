package console

import (
	"strings"

	"xops/internal/console/markup"
	"xops/store/team"
)

// freezeBanner is on every other page while something is frozen.
func (v *visit) freezeBanner() markup.HTML {
	freezes, unreadable := v.gate.Freezes(v.operator)
	if unreadable != nil {
		return notice(toneBad, sentence(unreadable))
	}
	var banners []markup.HTML
	for _, f := range freezes {
		banners = append(banners, markup.Fill(`<p class="notice info"><a href="{}"><strong>Changes are frozen</strong></a> on {}, by {}: <bdi>{}</bdi></p>`,
			v.link(freezeSection.path), team.NodeList(f.Nodes), f.By, f.Reason))
	}
	return markup.Fill("{}", banners)
}

func (v *visit) listFreezes() error {
	freezes, unreadable := v.gate.Freezes(v.operator)
	var rows []markup.HTML
	for _, f := range freezes {
		rows = append(rows, v.freezeRow(f))
	}
	return v.show(page{section: freezeSection, title: "Freeze", content: []markup.HTML{
		heading("Freeze", "A freeze refuses every new change at once, approved or not, until it is lifted. Reads go on, and jobs can be cancelled."),
		notice(toneBad, sentence(unreadable)),
		markup.If(unreadable == nil || len(rows) > 0, list(rows, "Nothing is frozen", "")),
		v.form(freezeSection.path, "card padded fields", markup.Fill(`
<label class="wide">Reason, which agents are told<input name="reason" maxlength="{}" autocomplete="off" required></label>
<label class="wide">Nodes: names, globs or tag:NAME<input name="nodes" placeholder="{}" autocapitalize="none"></label>
<button class="danger">Freeze changes</button>`, team.MaxReasonBytes, team.NodeList(v.operator.Nodes()))),
	}})
}

func (v *visit) freezeRow(f team.Freeze) markup.HTML {
	lift := v.form(freezeSection.path+"/"+f.ID+"/lift", "end", markup.Fill(`<button class="slim">Lift this freeze</button>`))
	return markup.Fill(`<li><div class="row">{}<strong>{}</strong>{}</div><p><bdi>{}</bdi></p><p class="soft">By {}, {}</p></li>`,
		tag(toneInfo, "frozen"), team.NodeList(f.Nodes), lift, f.Reason, f.By, relativeTime(f.CreatedAt))
}

func (v *visit) freeze() error {
	var nodes []string // nil is all of the approver's
	nodes = append(nodes, strings.Fields(strings.ReplaceAll(v.field("nodes"), ",", " "))...)
	if err := v.gate.Freeze(v.operator, nodes, v.field("reason")); err != nil {
		return err
	}
	return v.finish(freezeSection, "Changes are frozen.")
}

func (v *visit) lift() error {
	if err := v.gate.Lift(v.operator, v.r.PathValue("id")); err != nil {
		return err
	}
	return v.finish(freezeSection, "The freeze is lifted.")
}
