// A clang-tidy plug-in that keeps the checks out of code whose findings would be thrown away. clang-tidy 19 applies
// HeaderFilterRegex only to the findings, after it has walked every instantiation of std, Eigen and nlohmann/json.
#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>

#include <vector>

namespace {

class scope_check final : public clang::tidy::ClangTidyCheck {
 public:
  scope_check(llvm::StringRef name, clang::tidy::ClangTidyContext* context)
      : ClangTidyCheck(name, context), reported_files_(context->getOptions().HeaderFilterRegex.value_or("")) {}

  /// The translation unit is matched before anything in it is walked.
  void registerMatchers(clang::ast_matchers::MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::translationUnitDecl(), this);
  }

  void check(const clang::ast_matchers::MatchFinder::MatchResult& match) override {
    const clang::SourceManager& sources = *match.SourceManager;
    std::vector<clang::Decl*> scope;
    // `noload` leaves a precompiled header's declarations unread.
    for (clang::Decl* declaration : match.Context->getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation place = sources.getExpansionLoc(declaration->getLocation());
      if (reported_files_.match(sources.getFilename(place))) scope.push_back(declaration);
    }
    match.Context->setTraversalScope(scope);
  }

 private:
  llvm::Regex reported_files_;
};

struct scope_module final : clang::tidy::ClangTidyModule {
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<scope_check>("requant-scope");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<scope_module> registration("requant", "Narrows what the checks walk.");

}  // namespace
