package console

import (
	"xops/internal/console/markup"
	"xops/store/team"
)

func (v *visit) listGrants() error {
	grants, unreadable := v.gate.Grants(v.operator)
	var rows []markup.HTML
	for _, g := range grants {
		rows = append(rows, v.grantRow(g))
	}
	return v.show(page{section: grantsSection, title: "Grants", content: []markup.HTML{
		heading("Grants", "What may run without asking, for a time. Each use is logged."),
		notice(toneWarn, sentence(unreadable)),
		list(rows, "No grant is in force", "“Approve for a time” on a request makes one, as does xops grants add."),
	}})
}

func (v *visit) grantRow(g team.Grant) markup.HTML {
	revoke := v.form(grantsSection.path+"/"+g.ID+"/revoke", "end",
		markup.Fill(`<button class="slim danger" aria-label="Revoke grant {}">Revoke</button>`, g.ID))
	return markup.Fill(`<li><div class="row"><strong>{} on {}</strong>{}</div><p><code>{}</code></p>
<p class="soft">Grant {}, given by {} {}, ends {}</p></li>`,
		caller(g.Person, g.Endpoint), team.NodeList(g.Nodes), revoke, g.Scope.String(),
		g.ID, g.By, relativeTime(g.CreatedAt), relativeTime(g.ExpiresAt))
}

func (v *visit) revokeGrant() error {
	if err := v.gate.RevokeGrant(v.operator, v.r.PathValue("id")); err != nil {
		return err
	}
	return v.finish(grantsSection, "The grant is revoked.")
}
