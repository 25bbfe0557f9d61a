package cli

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/alecthomas/kong"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// BeforeResolve makes the file supply what no flag or variable has set.
func (*serve) BeforeResolve(ctx *kong.Context) error {
	var path string
	flags := map[string]*kong.Flag{}
	for _, flag := range ctx.Selected().Flags {
		if flag.Name == "config" {
			path = ctx.FlagValue(flag).(string)
		} else {
			flags[flag.Name] = flag
		}
	}
	if path == "" {
		return nil
	}
	values, err := readConfig(path, flags)
	ctx.AddResolver(kong.ResolverFunc(func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		if value, inFile := values[flag]; inFile && !slices.ContainsFunc(flag.Envs, isSet) {
			return value, nil
		}
		return nil, nil
	}))
	return err
}

func isSet(variable string) bool {
	_, set := os.LookupEnv(variable)
	return set
}

// readConfig checks a whole TOML file, and returns its values as they would be typed after each flag.
func readConfig(path string, flags map[string]*kong.Flag) (map[*kong.Flag]string, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration file: %w", err)
	}
	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			path += ":" + strconv.Itoa(line)
		}
		return nil, fmt.Errorf(`%s: %s (a setting is written as key = "value")`, path, strings.TrimPrefix(err.Error(), "toml: "))
	}
	// Decoding forgets where each key was, so a second pass walks them in order.
	values := map[*kong.Flag]string{}
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		keys := parser.Expression().Key()
		keys.Next()
		key := string(keys.Node().Data)
		if err := setKey(values, flags, key, document[key]); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, parser.Shape(keys.Node().Raw).Start.Line, err)
		}
	}
	return values, parser.Error()
}

func setKey(values map[*kong.Flag]string, flags map[string]*kong.Flag, key string, value any) (err error) {
	name := strings.ReplaceAll(key, "_", "-")
	flag := flags[name]
	if _, table := value.(map[string]any); table {
		return fmt.Errorf("%q is a table, but every key belongs at the top level; the nearest valid key is %q", key, nearest(name, flags))
	} else if name == "admin-user" || name == "admin-password" {
		return fmt.Errorf("%q cannot be set in the file: use the variables FERRY_ADMIN_USER and FERRY_ADMIN_PASSWORD", key)
	} else if flag == nil {
		return fmt.Errorf("unknown key %q; the nearest valid key is %q", key, nearest(name, flags))
	} else if _, twice := values[flag]; twice {
		return fmt.Errorf("%q is set twice", name)
	}
	text, ok := value.(string)
	if number, whole := value.(int64); whole && flag.Target.CanUint() {
		text, ok = strconv.FormatInt(number, 10), true
	}
	if !ok {
		return fmt.Errorf("%q must be a string in quotes, such as %q", key, flag.Default)
	}
	if setting, checks := reflect.New(flag.Target.Type()).Interface().(encoding.TextUnmarshaler); checks {
		if err := setting.UnmarshalText([]byte(text)); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	values[flag] = text
	return nil
}

func nearest(name string, flags map[string]*kong.Flag) string {
	name = strings.ToLower(name)
	return slices.MinFunc(slices.Sorted(maps.Keys(flags)), func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
}
