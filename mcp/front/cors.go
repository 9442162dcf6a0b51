package front

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// CORS lets pages of other origins call the service. Keys left out have defaults.
type CORS struct {
	Origin         []string `yaml:"origin" one:"true"` // origins, or "*"
	Methods        []string `yaml:"methods"`
	AllowedHeaders []string `yaml:"allowed_headers"`
	ExposedHeaders []string `yaml:"exposed_headers"`
	Credentials    bool     `yaml:"credentials"`
	MaxAge         *int     `yaml:"max_age" min:"0"` // seconds
}

const (
	corsMethods = "GET, POST"
	corsAllowed = "Content-Type, Authorization, Mcp-Session-Id, Mcp-Protocol-Version, Mcp-Method, Mcp-Name, " +
		"X-Mcp-Client-Name, X-Mcp-Client-Version, X-Mcp-Client-Title, X-Mcp-Client-Website-Url, X-Mcp-Client-Description"
	corsExposed = "Content-Type, Authorization, Mcp-Session-Id"
	corsMaxAge  = 86400
)

var wordPattern = regexp.MustCompile(`^([A-Za-z0-9_-]+|\*)$`)

func (c *CORS) validate() error {
	switch {
	case c == nil:
		return nil
	case len(c.Origin) == 0:
		return badOption("cors.origin", `it is required; list origins such as https://app.example.com, or "*"`)
	case c.anyOrigin() && c.Credentials:
		return badOption("cors.credentials", `it cannot go with origin "*"; list the origins`)
	}
	for _, origin := range c.Origin {
		if origin != "*" && canonicalOrigin(origin) == "" {
			return badOption("cors.origin", `%q is not "*" or an origin, such as https://app.example.com`, origin)
		}
	}
	for key, list := range map[string][]string{"methods": c.Methods, "allowed_headers": c.AllowedHeaders, "exposed_headers": c.ExposedHeaders} {
		for _, word := range list {
			if !wordPattern.MatchString(word) {
				return badOption("cors."+key, "%q is not a name; give one to an item", word)
			}
		}
	}
	return nil
}

func (c *CORS) anyOrigin() bool { return c != nil && slices.Contains(c.Origin, "*") }

// grant sets the headers for an origin, and reports whether c covers it.
func (c *CORS) grant(h http.Header, origin string, preflight bool) bool {
	if c == nil {
		return false
	}
	h.Set("Vary", "Origin")
	if c.anyOrigin() {
		origin = "*"
	} else if !slices.ContainsFunc(c.Origin, func(listed string) bool { return canonicalOrigin(listed) == origin }) {
		return false
	}
	h.Set("Access-Control-Allow-Origin", origin)
	if c.Credentials {
		h.Set("Access-Control-Allow-Credentials", "true")
	}
	list := func(header string, given []string, otherwise string) {
		if given != nil {
			otherwise = strings.Join(given, ", ")
		}
		h.Set(header, otherwise)
	}
	list("Access-Control-Expose-Headers", c.ExposedHeaders, corsExposed)
	if preflight {
		list("Access-Control-Allow-Methods", c.Methods, corsMethods)
		list("Access-Control-Allow-Headers", c.AllowedHeaders, corsAllowed)
		age := corsMaxAge
		if c.MaxAge != nil {
			age = *c.MaxAge
		}
		h.Set("Access-Control-Max-Age", strconv.Itoa(age))
	}
	return true
}
